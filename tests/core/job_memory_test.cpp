// The journal's records of jobs, as daemons have stored them. Add records; never change one.
#include "daemon/core/job/host/job_memory.hpp"

#include "daemon/core/report/bans.hpp"
#include "tests/abi/records.hpp"

TEST_CASE("the stored records of a job are understood") {
  using namespace rdzv;
  using namespace std::string_literals;
  const Error error{RDZV_IO, "m"};
  check_records<std::variant<RememberedJob, RememberedRanks, Bans::Record>>({
      {RememberedJob{"j", "r", 2, "a", "c"}, "\x10\1j\1r\2\1a\1c"},
      {RememberedRanks{5, {{1, {2, 3, 4}, true, 6, 7, true}}, {{}, {1}}, {1}, {{2, error}}},
       "\x11\5\1\x09\1\3\2\3\4\1\6\7\1\x0b\1\0\4\1\2\1\1\1\0\1\0\4\1\2\1\1\1\7\2\5\5\1m\1\0"s},
      {Bans::Record{5, "j", error, {{2, 3, 4}}, 6}, "\x12\5\1j\5\5\1m\1\0\1\3\2\3\4\6"s},
  });
}
