#include "client/link/result_buffer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/parse_error.hpp"
#include "common/text.hpp"

namespace rdzv {

// The table sits at any offset in its frame, and callers are promised aligned payloads.
ResultBuffer::ResultBuffer(const Rope& table) {
  char* const start = allocate(table.size());
  size_t size = 0;
  table.for_each([&](std::string_view piece) { size += piece.copy(start + size, piece.size()); });
  table_ = ResultTable({start, size});
}

ResultBuffer::ResultBuffer(const Fd& memfd) {
  // Without these seals, a later change to the file could crash whoever reads a mapping of it.
  constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_WRITE;
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  struct stat file {};
  if ((seals >= 0 && (seals & kSeals) != kSeals) || fstat(memfd.get(), &file) != 0) {
    throw ParseError("the result is not in a sealed memfd");
  }
  const auto size = static_cast<size_t>(file.st_size);
  if (size == 0) throw ParseError("the result is cut short");
  if (seals < 0) {  // gVisor cannot read the seals of a file from outside its sandbox
    copy(memfd, size);
  } else {
    map(memfd, size);
  }
}

char* ResultBuffer::allocate(size_t size) {
  char* const start = static_cast<char*>(::operator new(size));
  memory_.reset(start, [](void* block) { ::operator delete(block); });
  return start;
}

void ResultBuffer::copy(const Fd& file, size_t size) {
  char* const start = allocate(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = pread(file.get(), start + done, size - done, static_cast<off_t>(done));
    if (count > 0) {
      done += static_cast<size_t>(count);
    } else if (count == 0) {
      throw ParseError("the result is cut short");
    } else if (errno != EINTR) {
      throw Error(RDZV_IO, fmt::format("cannot read the result: {}", errno_text(errno)));
    }
  }
  table_ = ResultTable({start, size});
}

void ResultBuffer::map(const Fd& memfd, size_t size) {
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, memfd.get(), 0);
  if (start == MAP_FAILED) {
    throw Error(RDZV_IO, fmt::format("cannot map a result of {} bytes: {}. Check ulimit -v", size,
                                     errno_text(errno)));
  }
  memory_.reset(start, [size](void* mapping) { munmap(mapping, size); });
  table_ = ResultTable({static_cast<const char*>(start), size});
}

}  // namespace rdzv
