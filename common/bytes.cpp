#include "common/bytes.hpp"

#include <algorithm>
#include <utility>

#include "common/disposal.hpp"

namespace rdzv {

Bytes::Bytes(std::string text) {
  if (text.capacity() < Disposal::kLargeBuffer) {
    owner_ = std::make_shared<Buffer>(std::move(text));
  } else {
    owner_.reset(new Buffer(std::move(text)), [](Buffer* buffer) {
      const size_t bytes = buffer->text.capacity();
      Disposal::take({buffer, [](void* same) { delete static_cast<Buffer*>(same); }}, bytes);
    });
  }
  view_ = owner_->text;
}

size_t Bytes::footprint() const { return owner_ ? sizeof(Buffer) + owner_->text.capacity() : 0; }

Bytes Bytes::slice(size_t offset, size_t count) const {
  Bytes part = *this;
  part.view_ = view_.substr(offset, count);
  return part;
}

void Rope::append(const Bytes& bytes) {
  if (bytes.size() < kWorthSharing) return append(bytes.view());
  seal_tail();
  shared_.push_back(bytes);
  shared_size_ += bytes.size();
}

void Rope::append(const Rope& rope) {
  for (const Bytes& piece : rope.shared_) append(piece);
  append(std::string_view(rope.tail_));
}

std::string Rope::flatten() const {
  std::string text;
  text.reserve(size());
  for_each([&](std::string_view piece) { text.append(piece); });
  return text;
}

Bytes Rope::to_bytes() && {
  if (shared_.empty()) return Bytes(std::move(tail_));
  return shared_.size() == 1 && tail_.empty() ? shared_[0] : Bytes(flatten());
}

std::vector<Bytes> Rope::pieces() && {
  seal_tail();
  shared_size_ = 0;
  return std::exchange(shared_, {});
}

std::vector<Rope> Rope::split(size_t limit) && {
  std::vector<Rope> parts(1);
  if (size() <= limit) {
    if (tail_.size() >= kWorthSharing) seal_tail();
    parts.back() = std::move(*this);
    return parts;
  }
  for (Bytes rest : std::move(*this).pieces()) {
    while (!rest.empty()) {
      if (parts.back().size() == limit) parts.emplace_back();
      const size_t count = std::min(rest.size(), limit - parts.back().size());
      parts.back().append(rest.slice(0, count));
      rest = rest.slice(count);
    }
  }
  return parts;
}

void Rope::seal_tail() {
  if (tail_.empty()) return;
  shared_size_ += tail_.size();
  shared_.emplace_back(std::exchange(tail_, {}));
}

}  // namespace rdzv
