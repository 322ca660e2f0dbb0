#include "daemon/core/runtime/journal.hpp"

#include <fmt/core.h>

#include <utility>

namespace rdzv {
namespace {

// A file is drafted anew once it holds this much more than one and a half times its records.
constexpr uint64_t kStaleAllowed = 256 << 10;
constexpr uint64_t kChangeOverhead = 8;
constexpr size_t kUsualTurn = 512;
constexpr Duration kDraftAgain = 10s;
// A file with no records stays this long, so that one short job after another need not make it
// anew.
constexpr Duration kKeepEmpty = 5s;

uint32_t type_of(std::string_view record) { return static_cast<uint8_t>(record.front()); }

uint32_t type_of(const Rope& record) {
  std::optional<uint32_t> type;
  record.for_each([&](std::string_view piece) { type = type.value_or(type_of(piece)); });
  return type.value_or(0);
}

}  // namespace

// One user's records.
struct Journal::Book {
  struct File {
    Rope unwritten;
    journal::Checksum written;
  };

  Book(Journal& journal, Uid user)
      : owner(journal),
        uid(user),
        charge(journal.ledger_, user),
        drafting(journal.scheduler_, user, [this] { draft_some(); }),
        removal(journal.scheduler_, [this] { touch(); }) {}

  void count(const Rope& record, bool adds);
  void note(journal::RecordId id, const Rope& record);
  void touch();
  void draft_some();
  void flush();
  std::string write(File& to, bool is_draft, bool whole = true) const;
  void give_up(const std::string& problem);

  Journal& owner;
  const Uid uid;
  Records records;
  journal::RecordId last_id = 0;
  uint64_t live_bytes = 0;
  std::optional<File> file = File();  // none while it is full
  std::optional<File> draft;
  journal::RecordId drafted = 0;  // the records after this one, up to the next, are still to copy
  journal::RecordId draft_until = 0;
  bool changed = false;
  Charge charge;
  Task drafting;
  bool is_stored_empty = false;
  Task removal;
};

// The charge is for the record here, and for its share of the file at its stalest.
void Journal::Book::count(const Rope& record, bool adds) {
  const uint64_t size = record.size() + kChangeOverhead;
  const uint64_t cost = owner.cost(record.size()) + record.own_footprint();
  live_bytes = adds ? live_bytes + size : live_bytes - size;
  charge.set(adds ? charge.bytes() + cost : charge.bytes() - cost);
}

void Journal::Book::note(journal::RecordId id, const Rope& record) {
  if (file && file->unwritten.size() == 0) file->unwritten.reserve(kUsualTurn);
  if (file) journal::append_change(file->unwritten, id, record);
  if (draft) journal::append_change(draft->unwritten, id, record);
  touch();
}

void Journal::Book::touch() {
  if (!std::exchange(changed, true)) owner.changed_.push_back(this);
}

void Journal::Book::draft_some() {
  if (!draft) {
    draft.emplace();
    drafted = 0;
    draft_until = last_id;
  }
  touch();
  for (auto at = records.upper_bound(drafted); at != records.end() && at->first <= draft_until;) {
    journal::append_change(draft->unwritten, at->first, at->second);
    drafted = at->first;
    drafting.spend(3 * kEffortPerItem + (at++)->second.size() * kEffortPerByte);
    if (drafting.tired()) return drafting.start(0s);
  }
  drafted = draft_until;
}

void Journal::Book::flush() {
  changed = false;
  std::string problem = draft ? write(*draft, true) : "";
  if (draft && problem.empty() && drafted == draft_until) {
    problem = owner.files_->adopt_draft(uid);
    if (problem.empty()) {
      if (!file) {
        owner.io_.log(LogLevel::kInfo, "journal",
                      fmt::format("the journal of uid {} is whole again", uid));
      }
      file = std::exchange(draft, std::nullopt);
      drafting.stop();
    }
  }
  if (problem.empty() && file) problem = write(*file, false);
  if (!problem.empty()) return give_up(problem);
  if (file && !draft && file->written.length() > live_bytes + live_bytes / 2 + kStaleAllowed) {
    drafting.start_within(1ms);
  }
}

std::string Journal::Book::write(File& to, bool is_draft, bool whole) const {
  const uint64_t before = to.written.length();
  const Rope changes = std::move(to.unwritten);
  to.unwritten = {};
  if (changes.size() == 0 && before != 0) return "";
  changes.for_each([&](std::string_view piece) { to.written.add(piece); });
  const JournalFiles::Name name{uid, is_draft};
  const std::string header = journal::header(to.written, whole);
  if (before == 0) {
    Rope all(header);
    all.append(changes);
    return owner.files_->write(name, 0, all);
  }
  const std::string problem = owner.files_->write(name, journal::kHeaderSize + before, changes);
  return problem.empty() ? owner.files_->commit(name, header) : problem;
}

void Journal::Book::give_up(const std::string& problem) {
  if (file) {
    owner.io_.metrics().journal_failures++;
    owner.io_.log(LogLevel::kError, "journal",
                  fmt::format("cannot write the journal of uid {}: {}. Until there is room, a "
                              "restart of this daemon loses that user's stores",
                              uid, problem));
  }
  file.reset();
  draft.reset();
  owner.files_->remove({uid, true});
  owner.files_->remove({uid, false});
  File notice;
  for (const auto& [id, record] : records) {
    if (type_of(record) == kHeadline) journal::append_change(notice.unwritten, id, record);
  }
  write(notice, false, false);
  drafting.start(kDraftAgain);
}

Journal::Journal(Scheduler& scheduler, Io& io, Ledger& ledger, JournalFiles* files)
    : scheduler_(scheduler), io_(io), ledger_(ledger), files_(files) {
  if (files_ == nullptr) return;
  files_->read_all([this](Uid uid, std::string_view file) { load(uid, file); });
  for (const Uid uid : losers_) files_->remove({uid, false});
}

Journal::~Journal() {
  for (const auto& [uid, book] : books_) {
    if (book->is_stored_empty) files_->remove({uid, false});
  }
}

void Journal::load(Uid uid, std::string_view file) {
  const journal::Contents contents = journal::read(file);
  Book* book = nullptr;
  if (contents.problem.empty()) {
    book = &book_of(uid);
    book->last_id = contents.last_id;
    book->file = {{}, contents.changes};
    book->touch();
  } else {
    losers_.insert(uid);
    io_.metrics().journal_failures++;
    io_.log(LogLevel::kError, "journal",
            fmt::format("cannot use the journal of uid {}: {}. The stores that it held are lost",
                        uid, contents.problem));
  }
  for (const auto& [id, bytes] : contents.records) {
    Left left{uid, Bytes(std::string(bytes)), book};
    if (book != nullptr) {
      Rope record;
      record.append(left.record);
      for (const Bytes& piece : record.shared()) ledger_.charge(uid, piece);
      book->count(record, true);
      left.at = book->records.emplace_hint(book->records.end(), id, std::move(record));
    }
    left_[type_of(bytes)].push_back(std::move(left));
  }
}

void Journal::end_recall() {
  for (const auto& [type, all] : std::exchange(left_, {})) {
    for (const Left& left : all) Memo(*this, left).forget();
  }
}

bool Journal::keeps(Uid uid) const {
  const auto found = books_.find(uid);
  return files_ != nullptr && (found == books_.end() || found->second->file);
}

uint64_t Journal::bytes() const {
  uint64_t total = 0;
  for (const auto& [uid, book] : books_) {
    if (book->file) total += book->file->written.length();
    if (book->draft) total += book->draft->written.length();
  }
  return total;
}

void Journal::flush() {
  for (Book* book : changed_) {
    const Uid uid = book->uid;
    if (!book->records.empty()) {
      book->is_stored_empty = false;
      book->flush();
      continue;
    }
    const uint64_t length = book->file && !book->draft ? book->file->written.length() : 0;
    const bool is_in_use = book->file && book->file->unwritten.size() != 0;
    if (length != 0 && length < kStaleAllowed && (is_in_use || !book->is_stored_empty)) {
      book->removal.start(kKeepEmpty);
      book->is_stored_empty = true;
      book->flush();
      continue;
    }
    if (book->draft) files_->remove({uid, true});
    if (!book->file || book->file->written.length() != 0) files_->remove({uid, false});
    books_.erase(uid);
  }
  changed_.clear();
}

Journal::Book& Journal::book_of(Uid uid) {
  std::unique_ptr<Book>& book = books_[uid];
  if (!book) book = std::make_unique<Book>(*this, uid);
  return *book;
}

Memo::Memo(Memo&& other) noexcept
    : journal_(other.journal_),
      book_(std::exchange(other.book_, nullptr)),
      at_(other.at_),
      uid_(other.uid_) {}

Memo& Memo::operator=(Memo&& other) noexcept {
  std::swap(journal_, other.journal_);
  std::swap(book_, other.book_);
  std::swap(at_, other.at_);
  std::swap(uid_, other.uid_);
  return *this;
}

void Memo::store(Rope record) {
  if (book_ == nullptr) {
    book_ = &journal_->book_of(uid_);
    at_ = book_->records.emplace_hint(book_->records.end(), ++book_->last_id, Rope());
  } else {
    book_->count(at_->second, false);
  }
  for (const Bytes& piece : record.shared()) journal_->ledger_.charge(uid_, piece);
  std::swap(at_->second, record);  // which, unlike a move, frees the old room
  book_->count(at_->second, true);
  book_->note(at_->first, at_->second);
}

void Memo::forget() {
  Journal::Book* book = std::exchange(book_, nullptr);
  if (book == nullptr) return;
  book->count(at_->second, false);
  book->note(at_->first, {});
  book->records.erase(at_);
}

}  // namespace rdzv
