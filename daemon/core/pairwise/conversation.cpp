#include "daemon/core/pairwise/conversation.hpp"

#include <fmt/core.h>

#include <new>

#include "common/text.hpp"

namespace rdzv {
namespace {
constexpr size_t kConversationBytes = 2048;  // with the shell's part
constexpr size_t kLargestQuickFrame = 32 << 10;
}  // namespace

Conversation::Conversation(const Surroundings& net, Ledger& ledger, Owner& owner, Uid uid,
                           Handle handle, const Address& other)
    : peer(other),
      active_at(net.scheduler.now()),
      net_(net),
      ledger_(ledger),
      owner_(owner),
      uid_(uid),
      memory_(ledger, uid, kConversationBytes),
      holding_(ledger, uid, Ledger::Resource::kSocket),
      socket_(net.io, *this),
      end_(net.scheduler, uid, [this] { on_closed(*closed_); }) {
  socket_.open(handle);
}

void Conversation::speak(const Rope& own_frame) {
  socket_.send(own_frame);
  spoken = true;
  active_at = net_.scheduler.now();
}

void Conversation::on_bytes(std::string_view bytes) {
  if (frame || decoding_) return;
  active_at = net_.scheduler.now();
  const uint64_t limit = net_.self.settings.max_payload;
  std::optional<Bytes> body;
  std::optional<Error> error;
  try {
    body = frames_.read(bytes, limit + pairwise::kEnvelopeSize);
    memory_.set(kConversationBytes + frames_.footprint());
    if (body) ledger_.charge(uid_, *body);
    error = ledger_.check_memory(uid_, 0);
  } catch (const FrameTooLarge&) {
    return reject(
        {RDZV_TOO_LARGE, fmt::format("announced a frame over the limit of {} (max-payload in the "
                                     "daemon's configuration), or speaks another protocol",
                                     format_size(limit))});
  } catch (const std::bad_alloc&) {
    error = ledger_.out_of_memory();
  }
  if (error) return reject({error->code, "sent a frame, but " + error->message});
  if (body) decode(*body);
}

void Conversation::decode(const Bytes& body) {
  const auto decoded = std::make_shared<Decoded>();
  const auto work = [decoded, body, depth = net_.self.settings.max_json_depth] {
    try {
      decoded->frame = pairwise::decode(body, depth);
    } catch (const ParseError& error) {
      decoded->error.emplace(RDZV_BAD_JSON, fmt::format("sent a frame that is not the JSON object "
                                                        "{{\"rank\":R,\"data\":...}}: {}",
                                                        error.what()));
    } catch (const std::bad_alloc&) {
      decoded->error.emplace(RDZV_LIMIT, "sent a frame, but the daemon is out of memory");
    }
  };
  if (body.size() > kLargestQuickFrame) {
    decoding_.emplace(net_.io, uid_, work, [this, decoded] { on_decoded(*decoded); });
    return;
  }
  work();
  on_decoded(*decoded);
}

void Conversation::on_decoded(const Decoded& decoded) {
  decoding_.reset();
  if (decoded.error) return reject(*decoded.error);
  frame = decoded.frame;
  // The owner may be through with it once it has the frame, and then hears of no end.
  if (closed_) end_.start(0s);
  owner_.on_frame(*this);
}

void Conversation::on_closed(const Fault& fault) {
  if (decoding_) {
    closed_ = fault;
    return;
  }
  if (frames_.buffered() != 0) return reject({RDZV_IO, fault.text + " in the middle of a frame"});
  socket_.close();
  owner_.on_end(*this, fault, std::nullopt);
}

void Conversation::reject(const Error& error) {
  socket_.close();
  owner_.on_end(*this, {Fault::Cause::kGarbage, error.message}, error);
}

}  // namespace rdzv
