#include "daemon/shell/result_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

namespace rdzv {

// If no client holds the file any more, closing it frees all its pages, which takes long.
ResultFile::Charged::~Charged() {
  constexpr size_t kLargestQuickClose = 32 << 20;
  if (size <= kLargestQuickClose) return;
  try {
    std::thread([last = std::move(file)] {}).detach();
  } catch (const std::system_error& /*no_thread*/) {
    return;  // it has been closed here
  }
}

ResultFile::ResultFile(KeptResults& kept, std::shared_ptr<Lease> charge)
    : held_(std::make_shared<Charged>()) {
  held_->charge = std::move(charge);
  held_->file.reset(memfd_create("rdma-rendezvous-result", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  held_->file ? kept.add(held_->file, held_->charge) : fail();
}

void ResultFile::append(const Rope& bytes) {
  if (held_) held_->size += bytes.size();
  bytes.for_each([&](std::string_view piece) {
    while (held_ && !piece.empty()) {
      const ssize_t count = write(held_->file.get(), piece.data(), piece.size());
      if (count >= 0) piece.remove_prefix(count);
      if (count < 0 && errno != EINTR) fail();
    }
  });
}

SharedFile ResultFile::sealed() {
  constexpr int kSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  if (held_ && !std::exchange(sealed_, true) &&
      fcntl(held_->file.get(), F_ADD_SEALS, kSeals) != 0) {
    fail();
  }
  return held_ ? SharedFile(held_, &held_->file) : nullptr;
}

void ResultFile::fail() {
  error_ = errno;
  held_.reset();
}

}  // namespace rdzv
