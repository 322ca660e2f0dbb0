#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rdzv {

// Something that must last exactly as long as a buffer does, such as the charge for its memory.
class Lease {
 public:
  virtual ~Lease() = default;
};

// An immutable slice of a shared buffer. Copying or slicing it copies no bytes.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string text);

  std::string_view view() const { return view_; }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  Bytes slice(size_t offset, size_t count = std::string_view::npos) const;
  bool operator==(const Bytes& other) const { return view_ == other.view_; }

  // These concern the whole buffer, which any slice of it keeps alive. It takes one lease.
  size_t footprint() const;
  bool needs_lease() const { return owner_ && !owner_->lease; }
  void attach(std::unique_ptr<Lease> lease) const { owner_->lease = std::move(lease); }

 private:
  struct Buffer {
    explicit Buffer(std::string content) : text(std::move(content)) {}
    const std::string text;
    std::unique_ptr<Lease> lease;
  };

  std::shared_ptr<Buffer> owner_;
  std::string_view view_;
};

// A byte string in pieces. Small additions are copied together and large ones are shared, so a
// large payload exists once however many messages carry it.
class Rope {
 public:
  static constexpr size_t kWorthSharing = 2048;

  Rope() = default;
  explicit Rope(std::string text) : tail_(std::move(text)) {}

  // Makes room for small additions.
  void reserve(size_t size) { tail_.reserve(size); }
  void append(char byte) { tail_.push_back(byte); }
  void append(std::string_view text) { tail_.append(text); }
  void append(const Bytes& bytes);
  void append(const Rope& rope);

  size_t size() const { return shared_size_ + tail_.size(); }
  std::string flatten() const;
  // The content as one slice, copied only if it is in several pieces.
  Bytes to_bytes() &&;
  // The content as shared pieces, none of them empty.
  std::vector<Bytes> pieces() &&;
  // The content in order, as ropes of at most `limit` bytes. An empty rope gives one empty rope.
  std::vector<Rope> split(size_t limit) &&;

  // What it shares with others, and the memory that it has to itself.
  const std::vector<Bytes>& shared() const { return shared_; }
  size_t own_footprint() const { return tail_.capacity() + shared_.capacity() * sizeof(Bytes); }
  // Makes all of it shared, so that copies cost no bytes.
  void seal_tail();

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Bytes& piece : shared_) visit(piece.view());
    if (!tail_.empty()) visit(std::string_view(tail_));
  }

 private:
  std::vector<Bytes> shared_;
  size_t shared_size_ = 0;
  std::string tail_;
};

}  // namespace rdzv
