// Protection domains and memory regions. A memfd stands for a dma-buf, and a mapping with PROT_NONE
// for a GPU's memory.
#include "tests/fabric/model/memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/fabric/model/firmware.hpp"

namespace model {
namespace {

struct Registration : ibv_mr {
  void* mapping;  // of a dma-buf
  size_t mapped;
};

bool is_readable(char* address) {
  char byte = 0;
  const iovec here{&byte, 1}, there{address, 1};
  return process_vm_readv(getpid(), &here, 1, &there, 1, 0) == 1;
}

bool is_valid(size_t size, unsigned access) {
  return size != 0 && ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0 ||
                       (access & IBV_ACCESS_LOCAL_WRITE) != 0);
}

Registration* add_region(ibv_pd* pd, void* address, size_t size, uint64_t iova, unsigned access) {
  const Lock lock;
  const uint32_t key = new_id();
  state().regions[key] = {getpid(), pd->handle, access, reinterpret_cast<uintptr_t>(address),
                          iova,     size};
  return new Registration{{pd->context, pd, address, size, key, key, key}};
}

void* as_pointer(uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

bool copy(uint32_t pd, const Places& places, std::string& data, unsigned access) {
  const bool store = (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)) != 0;
  size_t done = 0;
  for (const ibv_sge& place : places) {
    const size_t size = std::min<size_t>(place.length, data.size() - done);
    if (size == 0) continue;
    const Region& region = state().regions[place.lkey < kMostIds ? place.lkey : 0];
    const uint64_t offset = place.addr - region.iova;
    if (region.pd != pd || (region.access & access) != access) return false;
    if (offset > region.length || size > region.length - offset) return false;
    const iovec here{&data[done], size}, there{as_pointer(region.address + offset), size};
    const auto move = store ? process_vm_writev : process_vm_readv;
    if (move(region.pid, &here, 1, &there, 1, 0) != static_cast<ssize_t>(size)) return false;
    done += size;
  }
  return done == data.size();
}

}  // namespace model

using namespace model;

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  command(context, "alloc_pd");
  const Lock lock;
  return new ibv_pd{context, new_id()};
}

int ibv_dealloc_pd(ibv_pd* pd) {
  command(pd->context, "dealloc_pd");
  delete pd;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t size, uint64_t iova, unsigned access) {
  if (!is_valid(size, access)) return fail(EINVAL);
  char* first = static_cast<char*>(address);
  if (!is_readable(first) || !is_readable(first + size - 1)) return fail(EFAULT);
  command(pd->context, "reg_mr", access);
  return add_region(pd, address, size, iova, access);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t size, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, address, size, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t size, int access) {
  return ibv_reg_mr_iova2(pd, address, size, reinterpret_cast<uintptr_t>(address), access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t size, uint64_t iova, int fd,
                          int access) {
  if (const Lock lock; !wiring().ports[port_of(pd->context)].dmabuf) return fail(EOPNOTSUPP);
  struct stat file {};
  if (fstat(fd, &file) != 0) return nullptr;
  const auto whole = static_cast<size_t>(file.st_size);
  if (!is_valid(size, access) || (access & IBV_ACCESS_ZERO_BASED) != 0 || offset > whole ||
      size > whole - offset || (offset ^ iova) % getpagesize() != 0) {
    return fail(EINVAL);
  }
  void* mapping = mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapping == MAP_FAILED) return fail(EINVAL);
  command(pd->context, "reg_dmabuf_mr", access);
  Registration* region = add_region(pd, static_cast<char*>(mapping) + offset, size, iova, access);
  region->addr = as_pointer(offset);  // as libibverbs does
  region->mapping = mapping;
  region->mapped = whole;
  return region;
}

int ibv_dereg_mr(ibv_mr* mr) {
  command(mr->context, "dereg_mr");
  const Lock lock;
  state().regions[mr->handle] = {};
  auto* region = static_cast<Registration*>(mr);
  if (region->mapping != nullptr) munmap(region->mapping, region->mapped);
  delete region;
  return 0;
}
