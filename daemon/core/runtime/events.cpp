#include "daemon/core/runtime/events.hpp"

namespace rdzv {

const char* cause_name(Fault::Cause cause) {
  switch (cause) {
    case Fault::Cause::kClosed: return "closed";
    case Fault::Cause::kRefused: return "refused";
    case Fault::Cause::kUnreachable: return "unreachable";
    case Fault::Cause::kSilent: return "silent";
    case Fault::Cause::kWrongKey: return "wrong_key";
    case Fault::Cause::kPlainText: return "plain_text";
    case Fault::Cause::kNotAllowed: return "not_allowed";
    case Fault::Cause::kGarbage: return "garbage";
    case Fault::Cause::kVersion: return "version";
    case Fault::Cause::kOtherDaemon: return "other_daemon";
    case Fault::Cause::kInUse: return "in_use";
    case Fault::Cause::kNoDescriptors:
    case Fault::Cause::kOverload: return "overload";
  }
  return "unknown";
}

}  // namespace rdzv
