#include "common/send_queue.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace rdzv {
namespace {

constexpr size_t kPiecesPerWrite = 256;

ssize_t send_pieces(int socket, iovec* pieces, size_t count, const SharedFile& file) {
  msghdr message{.msg_iov = pieces, .msg_iovlen = count};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (file) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int fd = file->get();
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL);
}

}  // namespace

void SendQueue::push(Rope bytes, SharedFile file) {
  size_ += bytes.size();
  for (Bytes& piece : std::move(bytes).pieces()) {
    pieces_.push_back({std::move(piece), std::exchange(file, nullptr)});
  }
}

std::string SendQueue::take(size_t limit) {
  limit = std::min(limit, size_);
  std::string bytes;
  bytes.reserve(limit);
  for (auto piece = pieces_.begin(); bytes.size() < limit; ++piece) {
    bytes.append(piece->bytes.view().substr(0, limit - bytes.size()));
  }
  consume(limit);
  return bytes;
}

int SendQueue::write_to(int socket) {
  while (!empty()) {
    std::array<iovec, kPiecesPerWrite> vectors;
    size_t count = 0;
    size_t offered = 0;
    for (const Piece& piece : pieces_) {
      if (count == vectors.size() || (count > 0 && piece.file)) break;
      vectors[count++] = {const_cast<char*>(piece.bytes.view().data()), piece.bytes.size()};
      offered += piece.bytes.size();
    }
    const ssize_t written = send_pieces(socket, vectors.data(), count, pieces_.front().file);
    if (written < 0) return errno == EAGAIN || errno == EINTR ? 0 : errno;
    consume(written);
    if (static_cast<size_t>(written) < offered) break;
  }
  return 0;
}

void SendQueue::replace_front(Rope bytes) {
  size_ = size_ - pieces_.front().bytes.size() + bytes.size();
  pieces_.front() = {std::move(bytes).to_bytes(), nullptr};
}

size_t SendQueue::files() const {
  return std::count_if(pieces_.begin(), pieces_.end(), [](auto& piece) { return !!piece.file; });
}

void SendQueue::consume(size_t count) {
  size_ -= count;
  while (count > 0 && count >= pieces_.front().bytes.size()) {
    count -= pieces_.front().bytes.size();
    pieces_.pop_front();
  }
  if (count > 0) pieces_.front() = {pieces_.front().bytes.slice(count), nullptr};
}

}  // namespace rdzv
