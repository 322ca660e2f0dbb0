#include "common/text_file.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <array>

#include "common/fd.hpp"

using namespace rdzv;
using namespace std::string_view_literals;

TEST_CASE("wide text keeps its characters, those past 16 bits included") {
  const std::string expected = "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\n";
  CHECK(decode_text("\xff\xfe\x61\0\xe9\0\xac\x20\x3d\xd8\0\xde\r\0\n\0"sv) == expected);
  CHECK(decode_text("\0\x61\0\xe9\x20\xac\xd8\x3d\xde\0\0\n"sv) == expected);
  CHECK(decode_text("\xff\xfe\0\0\x61\0\0\0\0\xf6\x01\0"sv) == "a\xf0\x9f\x98\x80");
}

TEST_CASE("wide text needs no mark, whatever follows its first character") {
  CHECK(decode_text("a\0\0\0\n\0\0\0"sv) == "a\n");
  CHECK(decode_text("\0\0\0a\0\0\0\n"sv) == "a\n");
  CHECK(decode_text("#\0\x2d\x4e"sv) == "#中");
  CHECK(decode_text("\0#\x4e\0"sv) == "#一");
  CHECK(decode_text("1\0"sv) == "1");
  CHECK(decode_text("a\0\x3d\xd8\0\xde"sv) == "a\xf0\x9f\x98\x80");
}

TEST_CASE("a file that holds only a mark is empty") {
  for (const auto mark : {"\xef\xbb\xbf"sv, "\xff\xfe"sv, "\xfe\xff"sv, "\xff\xfe\0\0"sv}) {
    CHECK(decode_text(mark).empty());
  }
}

TEST_CASE("every kind of line end becomes one newline") {
  CHECK(decode_text("a\r\nb\rc\n\r\nd") == "a\nb\nc\n\nd");
  CHECK(decode_text("").empty());
}

TEST_CASE("what is not text is refused with its line") {
  const char* damaged = "it looks like UTF-16 but is damaged on line 2; save it as UTF-8";
  CHECK_THROWS_WITH(decode_text("\xff\xfe\n\0\x61"sv), damaged);
  CHECK_THROWS_WITH(decode_text("\xff\xfe\n\0\x3d\xd8\x61\0"sv), damaged);
  CHECK_THROWS_WITH(decode_text("\xff\xfe\n\0\0\xde"sv), damaged);
  CHECK_THROWS_WITH(decode_text("ab\n\n\0"sv), "it is not text: line 3 has a NUL byte");
  CHECK_THROWS_WITH(decode_text("a\0\n\0\0\0"sv), "it is not text: line 2 has a NUL byte");
}

TEST_CASE("a pipe is read up to the limit, and an endless file no further") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Fd reader(ends[0]);
  REQUIRE(write(Fd(ends[1]).get(), "abc", 3) == 3);
  CHECK(read_file("/dev/fd/" + std::to_string(reader.get()), 3) == "abc");
  CHECK_THROWS_AS(read_file("/dev/zero", 1 << 20), FileTooLarge);
  CHECK_THROWS_AS(read_file("/proc/self/exe", 10), FileTooLarge);
}

TEST_CASE("a file that cannot be read gives the cause") {
  CHECK_THROWS_WITH(read_file("/no/such/file", 10), "cannot read it: No such file or directory");
  CHECK_THROWS_WITH(read_file("/", 10), "cannot read it: Is a directory");
}
