#include "common/wire.hpp"

#include <doctest/doctest.h>

#include "arbitrary.hpp"
#include "proto/frame.hpp"

using namespace rdzv;
using namespace std::string_literals;
using namespace std::string_view_literals;

namespace {

std::string written(const auto&... values) {
  Rope rope;
  wire::Writer<Rope> writer(rope);
  writer(values...);
  return rope.flatten();
}

template <class T>
T read_as(const std::string& bytes) {
  T value{};
  wire::Reader reader{Bytes(bytes)};
  reader(value);
  return value;
}

struct Old {
  uint32_t a = 0;
  static void fields(auto& self, auto& visit) { visit(self.a); }
};

struct New {
  uint32_t a = 0;
  std::string b;
  static void fields(auto& self, auto& visit) { visit(self.a, self.b); }
};

}  // namespace

TEST_CASE("numbers are LEB128") {
  CHECK(written(0U, 127U, 128U, 300U, true) == "\0\x7f\x80\x01\xac\x02\x01"s);
  CHECK(written(UINT64_MAX) == std::string(9, '\xff') + '\x01');
  CHECK(read_as<uint64_t>(std::string(9, '\xff') + '\x01') == UINT64_MAX);
}

TEST_CASE("a number that its member cannot hold is refused, not cut") {
  CHECK_THROWS_AS(read_as<bool>("\x02"), ParseError);
  CHECK_THROWS_AS(read_as<uint16_t>("\x80\x80\x04"), ParseError);
  CHECK_THROWS_AS(read_as<uint64_t>(std::string(9, '\xff') + '\x02'), ParseError);
  CHECK_THROWS_AS(read_as<uint64_t>(std::string(20, '\x80')), ParseError);
}

TEST_CASE("strings and structs have a length, and lists a count") {
  CHECK(written("ab"s, New{1, "c"}, std::vector<uint32_t>{300, 1}) == "\2ab\3\1\1c\2\xac\2\1");
}

TEST_CASE("a length or count that is only announced is refused") {
  CHECK_THROWS_AS(read_as<std::string>(written(UINT64_MAX)), ParseError);
  CHECK_THROWS_AS(read_as<std::vector<New>>(written(1U << 23)), ParseError);
}

TEST_CASE("a struct can grow at its end, even within a list") {
  const auto olds = read_as<std::vector<Old>>(written(std::vector<New>{{1, "x"}, {2, "yy"}}));
  REQUIRE(olds.size() == 2);
  CHECK(olds[1].a == 2);
}

TEST_CASE("an element of a list cannot be absent") {
  CHECK_THROWS_AS(read_as<std::vector<std::string>>("\2\1x"), ParseError);
  CHECK_THROWS_AS(read_as<std::optional<uint32_t>>("\1"), ParseError);
}

TEST_CASE("a member cannot reach past its struct") {
  CHECK_THROWS_AS(read_as<New>("\2\1\3xyz"), ParseError);
}

TEST_CASE("a frame's length is a big-endian u32") {
  Rope rope;
  append_frame_length(rope, 0x01020384);
  CHECK(rope.flatten() == "\1\2\3\x84");
}

TEST_CASE("a frame over the limit is refused by its length alone") {
  std::string_view input = "\xff\xff\xff\xff";
  CHECK_THROWS_WITH_AS(FrameReader().read(input, 16 << 20),
                       "a frame of 4294967295 bytes is over the limit of 16 MiB", FrameTooLarge);
}

TEST_CASE("an unfinished frame holds only what came") {
  FrameReader reader;
  std::string_view input = "\x7f\xff\xff\xffxy";
  CHECK_FALSE(reader.read(input, SIZE_MAX));
  CHECK(reader.buffered() == 6);
}

TEST_CASE("a refused frame can be skipped, and the next one read") {
  FrameReader reader;
  std::string_view input = "\0\0\0\5ab"sv;
  CHECK_THROWS_AS(reader.read(input, 4), FrameTooLarge);
  reader.skip();
  CHECK_FALSE(reader.read(input, 4));
  input = "cde\0\0\0\1f"sv;
  CHECK(reader.read(input, 4).value().view() == "f");
}

TEST_CASE("frames come out the same however the stream is cut") {
  for (uint64_t seed = 0; seed < 300; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    std::vector<std::string> sent;
    arbitrary(sent);
    Rope rope;
    size_t longest = 0;
    for (const std::string& body : sent) {
      append_frame_length(rope, body.size());
      rope.append(std::string_view(body));
      longest = std::max(longest, body.size());
    }
    FrameReader reader;
    std::vector<std::string> received;
    for (const Rope& piece : std::move(rope).split(1 + arbitrary.below(30))) {
      const std::string chunk = piece.flatten();
      std::string_view input = chunk;
      while (const auto body = reader.read(input, longest)) received.emplace_back(body->view());
      REQUIRE(input.empty());
    }
    REQUIRE(received == sent);
    REQUIRE(reader.buffered() == 0);
  }
}

namespace {

struct Older {
  uint32_t rank = 0;
  static void fields(auto& self, auto& visit) { visit(self.rank); }
};

struct Newer {
  uint32_t rank = 0;
  std::string step;
  uint64_t features = 7;
  static void fields(auto& self, auto& visit) { visit(self.rank, self.step, self.features); }
};

// Followed by another value, which must not be taken for an added member.
template <class To>
To sent_as(const auto& value) {
  Rope out;
  wire::Writer writer(out);
  writer(value, 9U);
  To read;
  uint32_t next = 0;
  wire::Reader(std::move(out).to_bytes())(read, next);
  CHECK(next == 9);
  return read;
}

}  // namespace

TEST_CASE("a member that is absent reads as zero, and one that is unknown is passed over") {
  const auto from_older = sent_as<Newer>(Older{3});
  CHECK((from_older.rank == 3 && from_older.step.empty() && from_older.features == 0));
  CHECK(sent_as<Older>(Newer{3, "qp", 5}).rank == 3);
  const auto gap = sent_as<Newer>(Newer{3, "", 5});
  CHECK((gap.step.empty() && gap.features == 5));
}

TEST_CASE("a packed list travels like a vector") {
  const auto packed = sent_as<wire::Packed<Older>>(std::vector<Older>{{1}, {300}});
  CHECK(packed.count == 2);
  CHECK(sent_as<std::vector<Older>>(packed).at(1).rank == 300);
}
