#include "daemon/core/local/outcomes.hpp"

#include <new>
#include <optional>
#include <utility>

namespace rdzv {
namespace {

constexpr size_t kLargestInlineTable = 64 << 10;
constexpr size_t kChunk = 256 << 10;
constexpr size_t kQueuedBytes = 1024;

}  // namespace

// Takes a table's bytes in order, and then replies with them.
class Outcomes::Writer {
 public:
  // Throws Error if the quota has no room for the table.
  Writer(Io& io, Ledger& ledger, Uid uid, uint64_t size, bool wants_copy)
      : io_(io), ledger_(ledger), uid_(uid), own_(ledger, uid) {
    if (size <= kLargestInlineTable) {
      own_.require(size);
      chunk_.reserve(size);
    } else {
      auto charge = std::make_shared<Charge>(ledger, uid);
      charge->require(size);
      io_.perform(action::OpenFile{file_ = io.new_handle(), std::move(charge)});
    }
    if (wants_copy && !own_.try_add(size)) copy_ = std::make_shared<Rope>();
  }
  Writer(const Writer&) = delete;
  ~Writer() {
    if (file_ != 0) io_.perform(action::Close{file_});
  }

  Rope& chunk() { return chunk_; }
  bool full() const { return chunk_.size() >= kChunk; }

  Effort flush() {
    const size_t size = chunk_.size();
    if (copy_) copy_->append(Bytes(chunk_.flatten()));
    if (file_ == 0) {
      frame_ = Rope(encode_frame(local::Result{std::move(chunk_)}).flatten());
      ledger_.charge(uid_, frame_);
    } else {
      ledger_.charge(uid_, chunk_);
      io_.perform(action::Append{file_, std::move(chunk_)});
    }
    chunk_ = {};
    return 2 * size * kEffortPerByte;
  }

  Routine write(Task& task, const Bytes& table) {
    for (size_t at = 0; at < table.size(); at += kChunk) {
      chunk_.append(table.slice(at, kChunk));
      co_await task.pace(flush());
    }
  }

  Routine write(Task& task, Table& table) {
    table.sort();
    task.spend(table.parts().size() * kEffortPerItem / 2);
    table_layout::append_header(chunk_, table.parts().size());
    uint64_t offset = table_layout::index_size(table.parts().size());
    for (const PartRef& part : table.parts()) {
      table_layout::append_row(chunk_, part.rank, part.kind, part.size, offset);
      offset += table_layout::padded(part.size);
      if (full()) co_await task.pace(flush());
    }
    for (const PartRef& part : table.parts()) {
      for (Cursor data = part.data(); data.left() > 0;) {
        data.move_to(chunk_, kChunk);
        if (full()) co_await task.pace(flush());
      }
      table_layout::append_padding(chunk_, part.size);
      co_await task.pace(kEffortPerItem / 2);
      if (full()) task.spend(flush());
    }
    task.spend(flush());
  }

  std::shared_ptr<const Rope> take_copy() { return std::move(copy_); }

  Effort reply_to(Request& request) {
    if (file_ == 0) {
      request.reply(frame_);
    } else {
      request.reply_with_file(file_);
    }
    return kEffortPerMessage + frame_.size() * kEffortPerByte;
  }

 private:
  Io& io_;
  Ledger& ledger_;
  Uid uid_;
  Charge own_;
  Handle file_ = 0;
  Rope chunk_;
  Rope frame_;
  std::shared_ptr<Rope> copy_;
};

void Outcomes::succeed(std::vector<OwnedCall> calls, Table table, Copy copy) {
  succeed(std::move(calls), {}, std::move(table), std::move(copy));
}

void Outcomes::succeed(std::vector<OwnedCall> calls, Rope first, Table table, Copy copy) {
  const uint64_t size = table.encoded_size();
  queue_result(std::move(calls), std::move(first), std::move(table), size, std::move(copy));
}

void Outcomes::succeed(std::vector<OwnedCall> calls, Rope first, Bytes table, Copy copy) {
  const uint64_t size = table.size();
  queue_result(std::move(calls), std::move(first), std::move(table), size, std::move(copy));
}

void Outcomes::queue_result(std::vector<OwnedCall> calls, Rope first, Source table, uint64_t size,
                            Copy copy) {
  if (calls.empty()) return;
  const Uid uid = calls[0]->uid();
  for (const OwnedCall& call : calls) call->decide();
  ledger_.charge(uid, first);
  Queue& queue = queue_for(uid, size);
  queue.routines.push_back(deliver(queue.task, std::move(calls), std::move(first), std::move(table),
                                   size, std::move(copy), Charge(ledger_, uid, 2 * kQueuedBytes)));
}

void Outcomes::fail(std::vector<OwnedCall> calls, Error error) {
  if (calls.empty()) return;
  const Uid uid = calls[0]->uid();
  for (const OwnedCall& call : calls) call->decide();
  Charge own(ledger_, uid, kQueuedBytes + footprint(error));
  Queue& queue = queue_for(uid, 0);
  queue.routines.push_back(refuse(queue.task, std::move(calls), std::move(error), std::move(own)));
}

void Outcomes::send(SharedRequest request, std::shared_ptr<const Rope> table) {
  Charge own(ledger_, request->uid());
  // History may drop the table meanwhile, and then only this holds it.
  if (auto error = own.try_set(kQueuedBytes + table->size())) return request->decline(*error);
  Queue& queue = queue_for(request->uid(), table->size());
  queue.routines.push_back(
      repeat(queue.task, std::move(request), std::move(table), std::move(own)));
}

Outcomes::Queue& Outcomes::queue_for(Uid uid, uint64_t table_size) {
  const Key key{uid, table_size > kLargestInlineTable};
  Queue& queue = queues_.try_emplace(key, scheduler_, uid, [this, key] { run(key); }).first->second;
  queue.task.start_within(0s);
  return queue;
}

void Outcomes::run(const Key& key) {
  Queue& queue = queues_.at(key);
  for (; !queue.routines.empty(); queue.routines.pop_front()) {
    if (queue.task.tired()) return queue.task.start_within(0s);
    if (!queue.routines.front().resume()) return;
  }
  queues_.erase(key);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a routine must own its arguments
Routine Outcomes::deliver(Task& task, std::vector<OwnedCall> calls, Rope first, Source table,
                          uint64_t size, Copy copy, Charge own) {
  std::optional<Writer> writer;
  std::optional<Error> failure;
  try {
    writer.emplace(io_, ledger_, calls[0]->uid(), size, copy.take && size <= copy.limit);
    Routine writing = std::visit([&](auto& each) { return writer->write(task, each); }, table);
    co_await writing;
  } catch (const Error& error) {
    failure = error;
  } catch (const std::bad_alloc&) {
    failure = ledger_.out_of_memory();
  }
  table = Bytes();
  for (size_t i = 0; failure && first.size() != 0 && i < calls.size(); i++) calls[i]->tell(first);
  if (failure) {
    writer.reset();
    Routine refusing = refuse(task, std::move(calls), *failure, std::move(own));
    co_await refusing;
    co_return;
  }
  if (copy.take) copy.take(writer->take_copy());
  for (OwnedCall& call : calls) {
    if (first.size() != 0) call->tell(first);
    const Effort effort = writer->reply_to(*call->succeed()) + first.size() * kEffortPerByte;
    call.reset();
    co_await task.pace(effort);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a routine must own its arguments
Routine Outcomes::refuse(Task& task, std::vector<OwnedCall> calls, Error error, Charge /*own*/) {
  for (OwnedCall& call : calls) {
    std::exchange(call, nullptr)->fail(error);
    co_await task.pace(kEffortPerMessage);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a routine must own its arguments
Routine Outcomes::repeat(Task& task, SharedRequest request, std::shared_ptr<const Rope> table,
                         Charge /*own*/) {
  try {
    Writer writer(io_, ledger_, request->uid(), table->size(), false);
    // Copied, since a buffer of history's must not take on a user's charge.
    std::vector<std::string_view> pieces;
    table->for_each([&](std::string_view piece) { pieces.push_back(piece); });
    for (const std::string_view piece : pieces) {
      writer.chunk().append(piece);
      if (writer.full()) co_await task.pace(writer.flush());
    }
    task.spend(writer.flush());
    task.spend(writer.reply_to(*request));
  } catch (const Error& error) {
    request->decline(error);
  } catch (const std::bad_alloc&) {
    request->decline(ledger_.out_of_memory());
  }
}

}  // namespace rdzv
