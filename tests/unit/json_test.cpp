#include "common/json.hpp"

#include <doctest/doctest.h>

#include "arbitrary.hpp"
#include "common/text.hpp"

using namespace rdzv;
using namespace std::string_literals;

namespace {

std::string nested(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

// A document with white space wherever it may be, and the same without.
struct Document {
  std::string spaced;
  std::string tight;

  void token(Arbitrary& arbitrary, const std::string& text) {
    spaced += std::string(arbitrary.below(3), " \t\r\n"[arbitrary.below(4)]) + text;
    tight += text;
  }

  void value(Arbitrary& arbitrary, int depth) {
    const size_t type = arbitrary.below(depth == 0 ? 3 : 6);
    if (type == 0) return token(arbitrary, arbitrary.below(2) == 0 ? "null" : "true");
    if (type == 1) return token(arbitrary, "-" + std::to_string(arbitrary.number()) + ".10");
    if (type == 2) return token(arbitrary, json::string(arbitrary.bytes(6) + " \\"));
    const bool object = type == 3;
    token(arbitrary, object ? "{" : "[");
    for (size_t left = arbitrary.below(4); left > 0; left--) {
      if (object) {
        token(arbitrary, json::string(arbitrary.bytes(2)));
        token(arbitrary, ":");
      }
      value(arbitrary, depth - 1);
      if (left > 1) token(arbitrary, ",");
    }
    token(arbitrary, object ? "}" : "]");
  }
};

void require_exact_spans(const json::Value& value) {
  const json::Value alone = json::parse(value.raw);
  REQUIRE(trim(value.raw) == value.raw);
  REQUIRE(alone.type == value.type);
  REQUIRE(alone.string == value.string);
  REQUIRE(alone.children.size() == value.children.size());
  for (const json::Value& child : value.children) require_exact_spans(child);
}

}  // namespace

TEST_CASE("a JSON value keeps its exact text") {
  const json::Value top =
      json::parse(R"( {"a": 1.10, "b" : [18446744073709551616 , -0], "a": "\u00e9"} )");
  REQUIRE(top.children.size() == 3);
  CHECK(top.find("a")->raw == "1.10");
  CHECK(top.find("b")->raw == "[18446744073709551616 , -0]");
  CHECK(top.children[2].raw == R"("\u00e9")");
  CHECK(top.children[2].string == "é");
  CHECK(top.find("c") == nullptr);
  CHECK(top.find("b")->find("") == nullptr);
}

TEST_CASE("JSON numbers keep any count of digits that a double can span") {
  for (const std::string& number :
       {"1e308"s, "1e-400"s, "0.000e0"s, std::string(300, '9'), "0." + std::string(400, '3')}) {
    CAPTURE(number);
    CHECK(json::parse(number).raw == number);
  }
}

TEST_CASE("what another parser would refuse is not JSON") {
  for (const std::string& bad :
       {""s, " "s, "{}\0junk"s, "{} {}"s, "[1,]"s, "{a:1}"s, "01"s, "1."s, "NaN"s, "'a'"s, "[1"s,
        "\"\n\""s, "\"\xff\""s, "\"\xc3"s, R"("\udc00")"s, R"("\ud800")"s, R"({"\udc00":1})"s,
        "\xef\xbb\xbf{}"s, "/**/1"s}) {
    CAPTURE(printable(bad));
    CHECK_THROWS_AS(json::validate(bad), json::SyntaxError);
  }
}

TEST_CASE("a JSON error gives its offset") {
  size_t offset = 0;
  try {
    json::validate("[1, ?]");
  } catch (const json::SyntaxError& error) {
    offset = error.offset;
  }
  CHECK(offset == 4);
}

TEST_CASE("what only other languages allow is refused by name") {
  for (const char* text : {"NaN", "[1, nan]", "{\"a\": -Infinity}", "[+inf,0]"}) {
    CHECK_THROWS_WITH(json::validate(text), "JSON has no NaN or Infinity");
  }
  for (const char* text : {"# a\n1", "[1, // a\n2]", "{\"a\" /* b */: 1}", "1 // a", "{/**/}"}) {
    CHECK_THROWS_WITH(json::validate(text), "JSON has no comments");
  }
  CHECK_THROWS_WITH(json::validate("[1,\n]"), "JSON has no trailing commas");
  CHECK_THROWS_WITH(json::validate("{\"a\":1,}"), "JSON has no trailing commas");
  CHECK_THROWS_WITH(json::validate("{'a':1}"), "JSON has no single quotes");
  CHECK_THROWS_WITH(json::validate("[None]"), "JSON writes true, false and null in small letters");
  CHECK_THROWS_WITH(json::validate("nancy"), "invalid value");
}

TEST_CASE("a number that no double holds is not called bad syntax") {
  CHECK_THROWS_WITH_AS(json::validate("[0, -1e400]"),
                       "the number -1e400 is too large for a 64-bit float, so other parsers would "
                       "refuse it; write it as a string",
                       json::NumberTooLarge);
  CHECK_THROWS_AS(json::validate(std::string(400, '9')), json::NumberTooLarge);
}

TEST_CASE("a tolerant parse reports what it let through, and keeps exact spans") {
  std::string forms;
  const json::Value top =
      json::parse("# a,\n{\"a\":\xc2\xa0[1 /* b, */, /***/ ] // c\n, \"#\": \"//\" # d,\n}",
                  {.tolerate = [&](const char* form) { forms += form[0]; }});
  CHECK(forms == "cncctcc");
  CHECK(top.find("a")->raw == "[1 /* b, */, /***/ ]");
  CHECK(top.find("a")->children.at(0).raw == "1");
  CHECK(top.find("#")->string == "//");
}

TEST_CASE("minifying rewrites no number and no escape") {
  CHECK(json::minify(R"( { "\u0061\/" : [ 1.10 , -0 , 1E+2 , "\u00e9 " , true , null ] } )") ==
        R"({"\u0061\/":[1.10,-0,1E+2,"\u00e9 ",true,null]})");
}

TEST_CASE("JSON's depth and count of values are capped, by name") {
  CHECK_NOTHROW(json::validate(nested(128)));
  CHECK_THROWS_WITH(json::validate(nested(129)), "it is nested deeper than the limit of 128");
  CHECK_THROWS_AS(json::validate(nested(1'000'000)), json::SyntaxError);
  CHECK_THROWS_WITH(json::parse("[1,2,3]", {.max_values = 3}), "it has more than 3 values");
}

TEST_CASE("JSON below the kept depth is checked but not kept") {
  const json::Value top = json::parse(R"({"a": {"x": [1]}, "b": 2})", {.keep_depth = 1});
  CHECK(top.find("a")->raw == R"({"x": [1]})");
  CHECK(top.find("a")->children.empty());
  CHECK(top.find("b")->raw == "2");
  CHECK_THROWS_AS(json::parse(R"([["\udc00"]])", {.keep_depth = 0}), json::SyntaxError);
}

TEST_CASE("a long string is checked to its end, and kept as far as was asked") {
  const json::Value top = json::parse(R"({"abcd": "\u0061bc", "": "a\u0000"})", {.max_string = 3});
  CHECK(top.find("abc")->string == "abc");
  CHECK(top.find("")->string == "a\0"s);
  CHECK_THROWS_AS(json::parse("\"abcd\xff\"", {.max_string = 3}), json::SyntaxError);
  CHECK_THROWS_AS(json::parse(R"("abcd\udfff")", {.max_string = 3}), json::SyntaxError);
  CHECK(json::parse(R"("\ud7ff\ud83d\ude00")").string == "\xed\x9f\xbf\xf0\x9f\x98\x80");
}

TEST_CASE("any bytes can be written as JSON") {
  CHECK(json::string("a\"\\\n\0é\xff"s) == R"("a\"\\\n\u0000é�")");
  CHECK(json::object({{"a\"", json::array({"1", "{}"})}, {"b", json::numbers({2, 5})}}) ==
        R"({"a\"":[1,{}],"b":[2,5]})");
  CHECK(json::object({}) + json::array({}) + json::numbers({}) == "{}[][]");
}

TEST_CASE("any JSON document parses into exact spans, and minifies to its tokens") {
  for (uint64_t seed = 0; seed < 500; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    Document document;
    document.value(arbitrary, 4);
    REQUIRE(json::minify(document.spaced) == document.tight);
    require_exact_spans(json::parse(document.spaced));
  }
}

TEST_CASE("a damaged JSON document is refused, or is still JSON") {
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 2000; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    Document document;
    document.value(arbitrary, 3);
    const std::string text = arbitrary.damaged(document.spaced);
    json::Value top;
    try {
      top = json::parse(text);
    } catch (const json::SyntaxError& error) {
      REQUIRE(error.offset <= text.size());
      refused++;
      continue;
    }
    require_exact_spans(top);
  }
  CHECK(refused > 0);
}
