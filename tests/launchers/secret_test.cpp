#include "client/launch/digest.hpp"

#include <doctest/doctest.h>

#include "client/launch/digest.hpp"
#include "planning.hpp"

using namespace rdzv;

TEST_CASE("SHA-256 gives the standard's examples, and pads at a block's edge") {
  CHECK(sha256("") == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  CHECK(sha256("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq") ==
        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  CHECK(sha256(std::string(55, '\xff')) ==
        "aadaed00a3c5fbb8072ae7f1984ba8199fbe5272de427d11eaf31583af37db51");
  CHECK(sha256(std::string(64, '\xff')) ==
        "8667e718294e9e0df1d30600ba3eeb201f764aad2dad72748643e4a285e1d1f7");
}

TEST_CASE("a secret's digest never changes, and the option wins over the variable") {
  const std::string job = "RDMA_RENDEZVOUS_JOB=j RDMA_RENDEZVOUS_RANK=0 RDMA_RENDEZVOUS_SIZE=1";
  const std::string with_variable = job + " RDMA_RENDEZVOUS_SECRET=red";
  CHECK(test::plan(job).digest.empty());
  CHECK(test::plan(with_variable).digest == "bd0da8f65bc1e13947d03f3584ef5a21");
  CHECK(test::plan(with_variable, [](rdzv_options& o) { o.secret = " blue\n"; }).digest ==
        "7355609cc28b30596fa8fc910e806c8d");
  CHECK(test::outcome(with_variable, [](rdzv_options& o) {
          o.secret = "";
        }).starts_with("invalid_argument: the secret is empty"));
}
