#include "daemon/core/runtime/journal_format.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace journal = rdzv::journal;

namespace {

void check(const std::string& file) {
  const journal::Contents contents = journal::read(file);
  rdzv::Rope changes;
  for (const auto& [id, record] : contents.records) {
    require(!record.empty() && id <= contents.last_id, "a record has a type, and a used id");
    journal::append_change(changes, id, rdzv::Rope(std::string(record)));
  }
  journal::Checksum sum;
  for (const char byte : changes.flatten()) sum.add({&byte, 1});
  const std::string draft = journal::header(sum, true) + changes.flatten();
  const journal::Contents again = journal::read(draft);
  require(again.problem.empty() && again.records == contents.records, "a draft has the same");
}

}  // namespace

// Chance never finds a checksum, so the input is also tried behind a header that fits it.
void fuzz(std::string_view input) {
  check(std::string(input));
  journal::Checksum sum;
  sum.add(input);
  std::string file = journal::header(sum, true) + std::string(input);
  check(file);
  if (input.empty()) return;
  file[(sum.value(0) >> 8) % file.size()] ^= static_cast<char>(sum.value(0) | 1);
  require(!journal::read(file).problem.empty(), "a changed byte is noticed");
}
