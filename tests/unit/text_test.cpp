#include "common/text.hpp"

#include <doctest/doctest.h>

#include "arbitrary.hpp"
#include "common/duration.hpp"
#include "common/parse_error.hpp"

using namespace rdzv;
using namespace std::string_literals;

TEST_CASE("trim takes only white space, and split keeps empty items") {
  CHECK(trim(" \t a b\r\n") == "a b");
  CHECK(trim(" \n").empty());
  CHECK(split("a,,b,", ',') == std::vector<std::string_view>{"a", "", "b", ""});
  CHECK(split("", ',').size() == 1);
  CHECK(lower("Node-É1") == "node-É1");
}

TEST_CASE("only well-formed UTF-8 has a length") {
  CHECK(utf8_length("a") == 1);
  CHECK(utf8_length("é") == 2);
  CHECK(utf8_length("€") == 3);
  CHECK(utf8_length("\xf4\x8f\xbf\xbf") == 4);
  for (const char* bad : {"", "\x80", "\xc0\xaf", "\xc3", "\xc3(", "\xe0\x9f\xbf", "\xed\xa0\x80",
                          "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xff"}) {
    CAPTURE(printable(bad));
    CHECK(utf8_length(bad) == 0);
  }
}

TEST_CASE("text from outside cannot disturb a terminal or forge a log line") {
  CHECK(printable("tréning 训练") == "tréning 训练");
  CHECK(printable("a\nb\x1b[2J\x7f\0"s) == "a\\x0ab\\x1b[2J\\x7f\\x00");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");
  CHECK(printable({"\xe2\x80\xae\xe2\x80\xac", 3}) == "\\xe2\\x80\\xae");
  CHECK(printable("\xff") == "\\xff");
  CHECK(quote("a\n") == "\"a\\x0a\"");
  CHECK(quote(std::string(1000, 'x')) == '"' + std::string(255, 'x') + "...\"");
}

TEST_CASE("printable text is a fixed point, whatever the bytes") {
  for (uint64_t seed = 0; seed < 500; seed++) {
    CAPTURE(seed);
    const std::string once = printable(Arbitrary(seed).bytes(40));
    REQUIRE(once.find_first_of("\0\n\r\x1b"s) == std::string::npos);
    REQUIRE(printable(once) == once);
  }
}

TEST_CASE("a number is decimal digits and nothing else") {
  CHECK(parse_number("010") == 10);
  CHECK(parse_number("18446744073709551615") == UINT64_MAX);
  CHECK(parse_number("7", 7) == 7);
  CHECK_THROWS_WITH_AS(parse_number("8", 7), "\"8\" is not a whole number from 0 to 7", ParseError);
  for (const std::string bad : {"", "-1", "+1", "0x10", "1.0", "1 2", "18446744073709551616"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(parse_number(bad), ParseError);
  }
}

TEST_CASE("a size is never rounded") {
  CHECK(format_size(0) == "0 bytes");
  CHECK(format_size(1025) == "1025 bytes");
  CHECK(format_size(1536 << 10) == "1536 KiB");
  CHECK(format_size(16 << 20) == "16 MiB");
  CHECK(format_size(1ULL << 40) == "1024 GiB");
}

TEST_CASE("base64 is that of RFC 4648") {
  CHECK(base64("").empty());
  CHECK(base64("f") == "Zg==");
  CHECK(base64("fo") == "Zm8=");
  CHECK(base64("foobar") == "Zm9vYmFy");
  CHECK(base64("\0\xfb\xff"s) == "APv/");
}

TEST_CASE("a duration has a unit, or is in seconds") {
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("0.001") == 1ms);
  CHECK(parse_duration(" 2 MIN ") == 120s);
  CHECK(parse_duration("1h") == 3600s);
  CHECK(parse_duration("60") == 60s);
}

TEST_CASE("what is not a usable duration is refused") {
  for (const std::string bad :
       {"", "s", ".", "0", "0.5ms", "-1s", "1e3", "inf", "nan", "1.2.3s", "1m30s", "5x", "8761h"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(parse_duration(bad), ParseError);
  }
  CHECK_THROWS_AS(parse_duration(std::string(400, '9')), ParseError);
}

TEST_CASE("durations round up and never overflow") {
  CHECK(to_ms(1001us) == 2);
  CHECK(from_ms(UINT64_MAX) == kLongestDuration);
  CHECK(format_duration(250ms) == "250ms");
  CHECK(format_duration(1500ms) == "1.5s");
  CHECK(format_duration(1999ms) == "2s");
  CHECK(format_duration(1min) == "60s");
}
