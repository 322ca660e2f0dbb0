// Serves PMIx to this host's ranks, through libpmix, which is loaded only now.
//
// libpmix answers the ranks from a thread of its own, and calls back there for what needs the other
// hosts or the supervisor. That waits here until it is taken. A process has one such server at
// most.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cli/exec/seating.hpp"

namespace rdzv::cli {

class PmixServer {
 public:
  enum class Stage : uint8_t { kSilent, kInitialized, kFinalized };
  struct Abort {
    Rank rank;
    int code;
  };

  virtual ~PmixServer() = default;

  // Gives a rank the variables that lead it here. `index` is its number within the own share.
  virtual void prepare(Child& child, uint32_t index) = 0;
  virtual Stage stage(Rank rank) = 0;

  // Readable when one of the next two may have something new.
  virtual int fd() const = 0;
  virtual std::optional<Abort> take_abort() = 0;
  // This host's data for the next fence, unless one is under way.
  virtual std::optional<std::string> take_fence() = 0;
  // With every host's data, one after the other.
  virtual void complete_fence(std::string data) = 0;
};

// Throws Error if this build or this host cannot serve PMIx.
void require_pmix();

// It keeps its files and the ranks' in `directory`. Throws Error.
std::unique_ptr<PmixServer> start_pmix_server(const Seating& seating, const std::string& directory);

}  // namespace rdzv::cli
