#include "tests/simulation/garbage/garbler.hpp"

#include <functional>
#include <limits>

#include "proto/local.hpp"
#include "proto/mesh.hpp"

namespace rdzv::sim {
namespace {

// Changes, adds or removes a byte, or cuts the end off. It spares the letters that pad a payload.
std::string damage(World& world, std::string bytes) {
  std::vector<size_t> places{bytes.size()};
  for (size_t at = 0; at < bytes.size(); at++) {
    if (bytes[at] < 'a' || bytes[at] > 'z') places.push_back(at);
  }
  const size_t at = places[world.below(places.size())];
  const char was = bytes.c_str()[at];
  switch (world.below(8)) {
    case 0: return bytes.substr(0, at);
    case 1: return bytes.erase(at, 1);
    case 2: return bytes.insert(at, 1, static_cast<char>(world.random()));
    case 3: return bytes.replace(at, 1, "\xff\xff\xff\xff\x0f");
    default:
      return bytes.replace(at, 1, 1,
                           static_cast<char>(world.one_of({0, 1, was - 1, was + 1, 127})));
  }
}

// Walks a message's fields, and changes the one whose turn it is.
class FieldChanger {
 public:
  FieldChanger(World& world, uint64_t turn) : world_(world), turn_(turn) {}

  void operator()(auto&&... values) { (walk(values), ...); }
  uint64_t fields() const { return fields_; }

 private:
  bool is_due() { return fields_++ == turn_; }

  void walk(bool& value) { value = value != is_due(); }
  void walk(std::string& text) {
    if (is_due()) text = damage(world_, text);
  }
  void walk(Bytes& bytes) {
    if (is_due()) bytes = Bytes(damage(world_, std::string(bytes.view())));
  }
  void walk(Rope& rope) {
    if (is_due()) rope = Rope(damage(world_, rope.flatten()));
  }
  template <size_t N>
  void walk(std::array<uint8_t, N>& bytes) {
    walk(bytes.back());
  }
  template <class T>
  void walk(std::vector<T>& items) {
    if (is_due()) {
      const T last = items.empty() ? T{} : items.back();
      items.resize(world_.one_of({size_t{0}, items.size() / 2, items.size() + 1}), last);
    }
    for (T& item : items) walk(item);
  }
  template <class T>
  void walk(std::optional<T>& item) {
    if (is_due()) item = item ? std::nullopt : std::optional(T{});
    if (item) walk(*item);
  }
  template <class T>
  void walk(T& value) {
    if constexpr (std::is_enum_v<T>) {
      if (is_due()) value = static_cast<T>(world_.below(8));
    } else if constexpr (std::is_unsigned_v<T>) {
      if (!is_due()) return;
      const uint64_t was = value;
      value = static_cast<T>(world_.one_of<uint64_t>(
          {0, was - 1, was + 1, world_.below(64), 1 << 16, std::numeric_limits<T>::max()}));
    } else if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else if constexpr (requires { value.elements; }) {
      (*this)(value.count, value.elements);
    } else {
      std::apply(std::ref(*this), value.members);
    }
  }

  World& world_;
  uint64_t turn_;
  uint64_t fields_ = 0;
};

template <class Variant>
Variant change_a_field(World& world, Variant message) {
  const auto walk = [&](uint64_t turn) {
    FieldChanger changer(world, turn);
    std::visit([&]<class T>(T& each) { T::fields(each, changer); }, message);
    return changer.fields();
  };
  if (const uint64_t fields = walk(UINT64_MAX); fields != 0) walk(world.below(fields));
  return message;
}

Rope framed(const Bytes& body) {
  Rope frame;
  for (const int shift : {24, 16, 8, 0}) frame.append(static_cast<char>(body.size() >> shift));
  frame.append(body);
  return frame;
}

}  // namespace

std::string Garbler::pass(const End& from, std::string_view frames) {
  const bool is_meant = target_ == Target::kRequests ? from.user == user_ : !from.local;
  if (!is_meant) return std::string(frames);
  std::string passed;
  FrameReader reader;
  while (const std::optional<Bytes> body = reader.read(frames, SIZE_MAX)) {
    passed += (from.local ? pass_request(*body) : pass_between_daemons(*body)).flatten();
  }
  return passed;
}

bool Garbler::strikes() {
  const bool now = world_.below(rarity_) == 0;
  damaged_ += now ? 1 : 0;
  return now;
}

Bytes Garbler::recall(const Bytes& message) {
  seen_.push_back(message);
  return seen_[world_.below(seen_.size())];
}

Rope Garbler::pass_request(const Bytes& body) {
  const Bytes earlier = recall(body);
  if (!strikes()) return framed(body);
  const uint64_t manner = world_.below(6);
  if (manner == 0) return framed(Bytes(damage(world_, std::string(body.view()))));
  if (manner == 1) return framed(earlier);
  return local::encode(change_a_field(world_, local::decode_request(body).value()));
}

Rope Garbler::pass_between_daemons(const Bytes& body) {
  mesh::LinkMessage outer = mesh::decode_link_message(body).value();
  auto* carry = std::get_if<mesh::Carry>(&outer);
  if (carry == nullptr) {
    const bool changes = target_ == Target::kMesh && world_.chance(30) && strikes();
    return changes ? mesh::encode(change_a_field(world_, std::move(outer))) : framed(body);
  }
  const Bytes carried = Rope(carry->message).to_bytes();
  std::optional<mesh::Message> message = mesh::decode_carried(carried);
  if (!message) return framed(body);
  if (target_ == Target::kBatches) {
    auto* data = std::get_if<mesh::Data>(&*message);
    if (data == nullptr || !strikes()) return framed(body);
    data->bytes = Rope(damage(world_, data->bytes.flatten()));
    carry->message = mesh::encode_carried(*message);
    return mesh::encode(outer);
  }
  const Bytes earlier = recall(carried);
  if (!strikes()) return framed(body);
  const uint64_t manner = world_.below(6);
  carry->message = manner == 0   ? Rope(damage(world_, std::string(carried.view())))
                   : manner == 1 ? Rope(std::string(earlier.view()))
                                 : mesh::encode_carried(change_a_field(world_, *message));
  return mesh::encode(outer);
}

}  // namespace rdzv::sim
