// A result that is too large for a frame, in a memfd that all its ranks share. It is written in
// pieces, and sealed when it is first handed over.
#pragma once

#include <memory>

#include "common/send_queue.hpp"
#include "daemon/shell/kept_results.hpp"

namespace rdzv {

class ResultFile {
 public:
  // The charge lasts until the daemon and its clients have all let go of the file.
  ResultFile(KeptResults& kept, std::shared_ptr<Lease> charge);

  void append(const Rope& bytes);
  // Null if anything has failed, and then error() is the errno value.
  SharedFile sealed();
  int error() const { return error_; }

 private:
  struct Charged {
    ~Charged();
    size_t size = 0;
    Fd file;
    std::shared_ptr<Lease> charge;
  };

  void fail();

  std::shared_ptr<Charged> held_;
  bool sealed_ = false;
  int error_ = 0;
};

}  // namespace rdzv
