#include "tests/simulation/store/stranger.hpp"

#include "proto/local.hpp"

namespace rdzv::sim {

void Stranger::start(uint64_t requests) {
  if (requests == 0 || world_.chance(3) || (end_ != nullptr && end_->closed)) disconnect();
  if (requests == 0) return;
  if (end_ != nullptr) {
    send(draw_request());
  } else if ((end_ = node_.connect(1001)) != nullptr) {
    end_->receive = [this](const Segment& segment) {
      if (segment.kind == Segment::Kind::kEnd) disconnect();
    };
    network_.send(*end_, {.bytes = local::encode(local::Hello{}).flatten()}, world_.now());
    send(store::Open{"store",
                     {Network::name_of(root_)},
                     world_.chance(20),
                     world_.one_of<Rank>({0, 1, UINT32_MAX}),
                     world_.below(3),
                     world_.below(3),
                     world_.chance(50)});
  }
  world_.after(world_.up_to(200ms), [this, requests] { start(requests - 1); });
}

store::Request Stranger::draw_request() {
  using namespace store;
  const auto key = [&] { return world_.one_of<std::string>({"", "k/0", "server", "server"}); };
  const Value value{Kind::kBytes, Bytes(world_.one_of<std::string>({"", "1", "x"}))};
  const RequestId other = last_id_ + 1 - world_.below(8);
  const SideId side = world_.below(6);
  switch (world_.below(14)) {
    case 0: return Read{{key(), key()}, world_.chance(50), world_.chance(50)};
    case 1: return Watch{key(), world_.chance(50), world_.chance(50)};
    case 2: return More{other};
    case 3: return Accept{key()};
    case 4: return Connect{key(), value, side};
    case 5: return Respond{other, value, side};
    case 6: return Cancel{other, key()};
    case 7: return world_.chance(90) ? Request(GetDeparted{}) : Request(Open{});
    case 8: return Write{Edit::kSet, {{key(), value}}, true, 2};
    case 9: return Follow{side};
    case 10:
      return world_.one_of<Request>({Close{}, Discard{}, Accept{"server"}, Accept{"server"}});
    default:
      return Write{static_cast<Edit>(world_.below(9)),
                   std::vector<Item>(world_.one_of({0, 1, 1, 1, 2}), {key(), value}),
                   world_.chance(50),
                   0,
                   world_.one_of<uint64_t>({0, 1, INT64_MAX}),
                   value,
                   world_.chance(50),
                   world_.below(4),
                   world_.below(4)};
  }
}

void Stranger::send(const store::Request& request) {
  const local::Request tagged = local::tag(local::StoreRequest{encode(request)}, ++last_id_);
  network_.send(*end_, {.bytes = local::encode(tagged).flatten()}, world_.now());
}

void Stranger::disconnect() {
  if (end_ != nullptr) network_.close(*std::exchange(end_, nullptr));
}

}  // namespace rdzv::sim
