#include "proto/endpoint_payload.hpp"

#include <doctest/doctest.h>

#include <vector>

using namespace rdzv;

TEST_CASE("an endpoint and arrays of them are recognised, however they are spelled") {
  for (const char* json : {R"({"num":17,"lid":1})", " {\n\"lid\" : 0 , \"num\":0 } ",
                           R"({"regions":[{"num":"}"}],"a\"":"\\","num":1,"lid":2})",
                           R"([null, [], [{"num":1,"lid":2}]])"}) {
    CAPTURE(json);
    CHECK(is_endpoints(json));
  }
}

TEST_CASE("other payloads are no endpoints") {
  for (const char* json :
       {"", "17", R"("ok")", "[]", "[null]", "{}", R"({"num":17})", R"({"num":"17","lid":1})",
        R"({"num":-1,"lid":1})", R"({"port":{"num":1,"lid":1}})", R"([1,{"num":1,"lid":1}])",
        R"("{\"num\":1,\"lid\":1}")", R"({"num)", R"({"num":1,"lid":)", "{\"\\"}) {
    CAPTURE(json);
    CHECK_FALSE(is_endpoints(json));
  }
}

TEST_CASE("a member is found only at the top of an object") {
  CHECK(member_of(R"({"a":{"b":1},"b": [2, "]"] ,"c":3})", "b") == R"([2, "]"])");
  CHECK(member_of(R"({"a":{"b":1}})", "b").empty());
  CHECK(member_of(R"([{"b":1}])", "b").empty());
}

TEST_CASE("memory keys go wherever they stand, and leave JSON behind") {
  for (const auto& [given, kept] : std::vector<std::pair<std::string, std::string>>{
           {R"({"num":1, "regions":[{"rkey":5}]})", R"({"num":1})"},
           {R"({"regions" : [], "rkey":5, "num":1})", R"({"num":1})"},
           {R"([{"a":1,"rkey":5,"b":{"rkey":6}}])", R"([{"a":1,"b":{}}])"},
           {R"(["rkey","regions",{"a":"rkey, "}])", R"(["rkey","regions",{"a":"rkey, "}])"},
           {R"({"rkey":)", "{"}}) {
    CHECK(without_memory_keys(given) == kept);
  }
}
