// All that passes between the core and the world: events go in, and actions come out.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/job.hpp"
#include "proto/settings.hpp"
#include "proto/status.hpp"

namespace rdzv {

// Names a connection, a listener, a look-up, a file, a computation or a watch on a process.
// The core makes even ones and the shell odd ones.
using Handle = uint64_t;

// Why a connection ended, or never began.
struct Fault {
  enum class Cause {
    kClosed,
    kRefused,
    kUnreachable,
    kSilent,
    kWrongKey,
    kPlainText,  // one side has a key, and the other has none
    kNotAllowed,
    kGarbage,
    kVersion,
    kOtherDaemon,
    kInUse,
    kOverload,
    kNoDescriptors,  // the other side has none left
  };
  Cause cause = Cause::kClosed;
  std::string text;  // completes a sentence that starts with the other side's name
};

// One process of this host, which a later one with its pid cannot pass for.
struct ProcessId {
  uint32_t space = 0;  // the PID namespace of the daemon that saw it
  uint32_t pid = 0;
  uint64_t started = 0;  // 0 if that is not known
  static void fields(auto& self, auto& visit) { visit(self.space, self.pid, self.started); }
};

// The label under which the metrics count it.
const char* cause_name(Fault::Cause cause);

namespace event {

struct ClientAccepted {
  Handle handle;
  Uid uid;
  uint32_t pid;
};
// A connection to the mesh port. Only authenticated bytes follow.
struct LinkAccepted {
  Handle handle;
  Address from;
};
// A connection to a listener that the core asked for.
struct Accepted {
  Handle listener;
  Handle handle;
  Address from;
};
struct Connected {
  Handle handle;
};
struct Received {
  Handle handle;
  std::string_view bytes;
};
// The handle is gone. Also tells that a Dial or a Listen failed.
struct Closed {
  Handle handle;
  Fault fault;
};
struct Resolved {
  Handle handle;
  std::vector<Address> addresses;
  std::string problem;  // if there are none
};
// All that was sent to a paused client has left the daemon.
struct Drained {
  Handle handle;
};
struct Computed {
  Handle handle;
};
// The shell turned a connection away by itself.
struct Refused {
  Fault::Cause cause;
};

}  // namespace event

using Event = std::variant<event::ClientAccepted, event::LinkAccepted, event::Accepted,
                           event::Connected, event::Received, event::Closed, event::Resolved,
                           event::Drained, event::Computed, event::Refused>;

// Sends to clients must reach the kernel before sends to other hosts that were asked for later:
// a rank has to know that it is committed even if the daemon dies the next moment.
namespace action {

struct Dial {
  Handle handle;
  Address address;
  bool mesh;  // so it is encrypted, if there is a key
};
struct Listen {
  Handle handle;
  std::vector<Address> addresses;
  std::vector<Address> if_possible;
};
struct Send {
  Handle handle;
  Rope bytes;
};
// Stops reading from a client. Each Pause is answered by one Drained.
struct Pause {
  Handle handle;
};
struct Resume {
  Handle handle;
};
// Makes a file in memory, for a result that is too large for a frame.
struct OpenFile {
  Handle handle;
  std::shared_ptr<Lease> charge;  // kept until the daemon has let go of the file
};
struct Append {
  Handle handle;
  Rope bytes;
};
// Sends a client a local::Result with the file, or a Failure if the file could not be made.
struct SendFile {
  Handle handle;
  Handle file;
  uint64_t request;  // its id, or 0
};
// Runs work that cannot be done in slices on another thread. A user's computations take turns.
struct Compute {
  Handle handle;
  Uid uid;
  std::function<void()> work;  // touches only what it owns, and is destroyed on the core's thread
};
// What was sent is still delivered, and a listener still hands over what it had queued. A look-up
// or a computation is abandoned.
struct Close {
  Handle handle;
};
struct Resolve {
  Handle handle;
  Uid uid;  // for whom
  std::string host;
};
// Answered by Closed, once the process has ended.
struct WatchProcess {
  Handle handle;
  Uid uid;
  ProcessId process;
};
struct Log {
  LogLevel level;
  std::string_view topic;  // a literal; messages of one topic are throttled together
  std::string text;
};

}  // namespace action

using Action =
    std::variant<action::Dial, action::Listen, action::Send, action::Pause, action::Resume,
                 action::OpenFile, action::Append, action::SendFile, action::Compute, action::Close,
                 action::Resolve, action::WatchProcess, action::Log>;

}  // namespace rdzv
