// What the daemon remembers across a restart: records, in one file for each user.
//
// A Memo is a member of the object that it describes, like a Charge, and its record lasts as long
// as it does. All that a turn has written is stored as one, before any of that turn's actions is
// carried out. Nothing is stored once the core is being destroyed, so the next one recalls the
// records of the objects that were alive.
//
// A file that has grown stale is drafted anew in slices, while changes go to both. If a file cannot
// be written, it is replaced by one that says so, and a draft is tried again later.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "daemon/core/runtime/io.hpp"
#include "daemon/core/runtime/journal_format.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "daemon/core/runtime/scheduler.hpp"
#include "proto/frame.hpp"

namespace rdzv {

// The files. Their calls never block for long, since they are in memory.
class JournalFiles {
 public:
  struct Name {
    Uid uid = 0;
    bool draft = false;
    bool operator<(const Name& other) const {
      return std::pair(uid, draft) < std::pair(other.uid, other.draft);
    }
  };

  virtual ~JournalFiles() = default;
  // Gives each user's file, and removes the drafts.
  virtual void read_all(const std::function<void(Uid, std::string_view)>& take) = 0;
  // These three give the problem, if there is one. The first makes the file if need be.
  virtual std::string write(Name name, uint64_t offset, const Rope& bytes) = 0;
  // Changes the length and the checksum in a file's header, as one, after a write to that file.
  virtual std::string commit(Name name, const std::string& header) {
    return write(name, 0, Rope(header));
  }
  virtual std::string adopt_draft(Uid uid) = 0;
  virtual void remove(Name name) = 0;
};

class Memo;

// A record is a struct with a kType and fields, like a message. Stores have the types from 1 to 15,
// and jobs those from 16. Type 1 names a store, and is kept even when a file is full.
class Journal {
 public:
  static constexpr uint32_t kHeadline = 1;

  // Reads the files. With none, nothing is remembered or charged.
  Journal(Scheduler& scheduler, Io& io, Ledger& ledger, JournalFiles* files);
  ~Journal();

  // Calls take(uid, record, memo) for each record of that type that the last daemon left, oldest
  // first for each user. Dropping the memo forgets the record.
  template <class Record>
  void recall(auto take);
  // The same, without a memo, for what could be made out in the files that were lost. Such records
  // may be wrong, and are only good for telling of the loss.
  template <class Record>
  void recall_lost(auto take) const;
  // Forgets what nobody has recalled.
  void end_recall();

  // Whether that user's records would survive a restart now.
  bool keeps(Uid uid) const;
  bool keeps_anything() const { return files_ != nullptr; }
  // Whether the last daemon left records of that user which could not be used.
  bool has_lost(Uid uid) const { return losers_.contains(uid); }
  // About what a record of that size is charged.
  uint64_t cost(uint64_t size) const {
    return files_ != nullptr ? kRecordBytes + size + size / 2 : 0;
  }
  // Of all files.
  uint64_t bytes() const;

  // Stores what has been written.
  void flush();

 private:
  friend class Memo;
  struct Book;
  using Records = std::map<journal::RecordId, Rope>;
  struct Left {
    Uid uid = 0;
    Bytes record;
    Book* book = nullptr;  // null if its file was lost
    Records::iterator at;
  };

  static constexpr uint64_t kRecordBytes = 192;

  template <class Record>
  static std::optional<Record> decode(const Bytes& bytes) try {
    auto record = decode_message<std::variant<Record>>(bytes);
    return record ? std::optional(std::get<Record>(std::move(*record))) : std::nullopt;
  } catch (const ParseError&) {
    return std::nullopt;
  }
  void load(Uid uid, std::string_view file);
  Book& book_of(Uid uid);

  Scheduler& scheduler_;
  Io& io_;
  Ledger& ledger_;
  JournalFiles* const files_;
  std::map<Uid, std::unique_ptr<Book>> books_;
  std::vector<Book*> changed_;
  std::map<uint32_t, std::vector<Left>> left_;  // by type
  std::set<Uid> losers_;
};

// One record of a user, or none. It is charged, but never refused.
class Memo {
 public:
  Memo(Journal& journal, Uid uid) : journal_(&journal), uid_(uid) {}
  Memo(Memo&& other) noexcept;
  Memo& operator=(Memo&& other) noexcept;
  ~Memo() { forget(); }

  // Replaces what it held.
  void write(const auto& record) {
    if (journal_->files_ != nullptr) store(encode_message(record));
  }
  void forget();

 private:
  friend class Journal;
  Memo(Journal& journal, const Journal::Left& left)
      : journal_(&journal), book_(left.book), at_(left.at), uid_(left.uid) {}
  void store(Rope record);

  Journal* journal_;
  Journal::Book* book_ = nullptr;  // while it holds a record
  Journal::Records::iterator at_;
  Uid uid_;
};

template <class Record>
void Journal::recall(auto take) {
  std::vector<Left> lost;
  for (Left& left : std::exchange(left_[Record::kType], {})) {
    if (left.book == nullptr) {
      lost.push_back(std::move(left));
      continue;
    }
    Memo memo(*this, left);
    if (auto record = decode<Record>(left.record)) {
      take(left.uid, std::move(*record), std::move(memo));
    }
  }
  left_[Record::kType] = std::move(lost);
}

template <class Record>
void Journal::recall_lost(auto take) const {
  const auto found = left_.find(Record::kType);
  if (found == left_.end()) return;
  for (const Left& left : found->second) {
    auto record = left.book == nullptr ? decode<Record>(left.record) : std::nullopt;
    if (record) take(left.uid, std::move(*record));
  }
}

}  // namespace rdzv
