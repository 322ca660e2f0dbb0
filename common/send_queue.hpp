// Bytes that wait for a socket. Large pieces are shared with their source, not copied.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "common/bytes.hpp"
#include "common/fd.hpp"

namespace rdzv {

using SharedFile = std::shared_ptr<const Fd>;

class SendQueue {
 public:
  // `file` travels with the first of the bytes, and the queue lets go of it then.
  void push(Rope bytes, SharedFile file = nullptr);
  // Removes up to `limit` bytes from the front.
  std::string take(size_t limit);
  // Writes until the queue is empty or the socket is full. Gives 0, or the errno value of a
  // failure.
  int write_to(int socket);
  // Puts `bytes` in the place of the first piece, which must be one that has a file.
  void replace_front(Rope bytes);

  size_t size() const { return size_; }
  // How many files have yet to leave.
  size_t files() const;
  bool empty() const { return size_ == 0; }

 private:
  struct Piece {
    Bytes bytes;
    SharedFile file;
  };

  void consume(size_t count);

  std::deque<Piece> pieces_;
  size_t size_ = 0;
};

}  // namespace rdzv
