#include "daemon/shell/tls.hpp"

#include <doctest/doctest.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <cstring>
#include <optional>
#include <utility>

namespace {
bool lacks_x25519 = false;
}  // namespace

// With the linker's --wrap, this stands in for an OpenSSL in FIPS mode, which Debian 12 lacks.
long real_ctrl(SSL_CTX* context, int command, long number, void* list) asm("__real_SSL_CTX_ctrl");
long fips_ctrl(SSL_CTX* context, int command, long number, void* list) asm("__wrap_SSL_CTX_ctrl");
long fips_ctrl(SSL_CTX* context, int command, long number, void* list) {
  const bool refused = lacks_x25519 && command == SSL_CTRL_SET_GROUPS_LIST &&
                       std::strstr(static_cast<const char*>(list), "X25519") != nullptr;
  return refused ? 0 : real_ctrl(context, command, number, list);
}

namespace rdzv {
namespace {

using Cause = TlsError::Cause;

ClusterKey key(uint8_t fill) {
  ClusterKey made;
  made.secret.fill(fill);
  return made;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

struct End {
  explicit End(std::unique_ptr<TlsSession> made) : session(std::move(made)) {}

  void hear(std::string_view bytes) {
    if (error) return;
    try {
      session->receive(bytes, plain, wire);
    } catch (const TlsError& thrown) {
      error = thrown;
    }
  }
  std::string take() { return std::exchange(wire, {}); }

  void check_failed(Cause cause, std::string_view text) const {
    const TlsError seen = error.value_or(TlsError(Cause::kOther, "no error"));
    CHECK(seen.cause == cause);
    CHECK_MESSAGE(contains(seen.what(), text), std::string(seen.what()));
  }

  std::unique_ptr<TlsSession> session;
  std::string plain;
  std::string wire;
  std::optional<TlsError> error;
};

struct Pair {
  // The contexts are gone before the first byte moves, as after a reload.
  Pair(const std::vector<ClusterKey>& dialler_keys, const std::vector<ClusterKey>& acceptor_keys,
       size_t step = std::string::npos)
      : Pair(TlsContext(dialler_keys).dial(), TlsContext(acceptor_keys).accept(), step) {}

  Pair(std::unique_ptr<TlsSession> dials, std::unique_ptr<TlsSession> accepts,
       size_t step = std::string::npos)
      : dialler(std::move(dials)), acceptor(std::move(accepts)) {
    dialler.hear({});
    settle(step);
  }

  void settle(size_t step = std::string::npos) {
    while (!dialler.wire.empty() || !acceptor.wire.empty()) {
      deliver(dialler, acceptor, step);
      deliver(acceptor, dialler, step);
    }
  }

  void deliver(End& from, End& to, size_t step) {
    const std::string bytes = from.take();
    capture += bytes;
    for (std::string_view rest = bytes; !rest.empty();) {
      const std::string_view piece = rest.substr(0, step);
      to.hear(piece);
      rest.remove_prefix(piece.size());
    }
  }

  bool up() const { return dialler.session->established() && acceptor.session->established(); }

  End dialler;
  End acceptor;
  std::string capture;
};

// An ordinary TLS program, which has a self-signed certificate and knows of no key.
class Stranger {
 public:
  explicit Stranger(bool serves) {
    EVP_PKEY* pair = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
    X509* certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, pair);
    X509_sign(certificate, pair, nullptr);
    CHECK(SSL_use_certificate(ssl_, certificate) == 1);
    CHECK(SSL_use_PrivateKey(ssl_, pair) == 1);
    X509_free(certificate);
    EVP_PKEY_free(pair);
    SSL_set_bio(ssl_, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    serves ? SSL_set_accept_state(ssl_) : SSL_set_connect_state(ssl_);
  }
  ~Stranger() {
    SSL_free(ssl_);
    SSL_CTX_free(context_);
  }

  std::string answer(const std::string& bytes) {
    BIO_write(SSL_get_rbio(ssl_), bytes.data(), static_cast<int>(bytes.size()));
    SSL_do_handshake(ssl_);
    std::string reply(BIO_ctrl_pending(SSL_get_wbio(ssl_)), '\0');
    BIO_read(SSL_get_wbio(ssl_), reply.data(), static_cast<int>(reply.size()));
    return reply;
  }

 private:
  SSL_CTX* context_ = SSL_CTX_new(TLS_method());
  SSL* ssl_ = SSL_new(context_);
};

TEST_CASE("text crosses in both directions, unseen, however the bytes are cut") {
  std::string large;
  while (large.size() < 100'000) large += "rkey=" + std::to_string(large.size());
  for (const size_t step : {size_t{1}, size_t{1000}, std::string::npos}) {
    Pair pair({key('k')}, {key('k')}, step);
    REQUIRE(pair.up());
    pair.dialler.session->send(large, pair.dialler.wire);
    pair.acceptor.session->send("rkey=1", pair.acceptor.wire);
    pair.settle(step);
    CHECK(pair.acceptor.plain == large);
    CHECK(pair.dialler.plain == "rkey=1");
    CHECK_FALSE(contains(pair.capture, "rkey="));
    CHECK_FALSE(contains(pair.capture, "kkkkkkkk"));
  }
}

TEST_CASE("text that arrives with the end of the handshake is delivered") {
  const TlsContext context({key(1)});
  End dialler(context.dial());
  End acceptor(context.accept());
  dialler.hear({});
  acceptor.hear(dialler.take());
  CHECK_FALSE(acceptor.session->established());
  CHECK_THROWS_AS(acceptor.session->send("too early", acceptor.wire), TlsError);
  dialler.hear(acceptor.take());
  dialler.session->send("hello", dialler.wire);
  acceptor.hear(dialler.take());
  CHECK(acceptor.plain == "hello");
  CHECK(acceptor.wire.empty());  // no session ticket
}

TEST_CASE("a host without X25519 links with any host that has its key") {
  const TlsContext usual({key(1)});
  const TlsContext stranger({key(2)});
  lacks_x25519 = true;
  const TlsContext fips({key(1)});
  lacks_x25519 = false;
  CHECK(Pair(fips.dial(), fips.accept()).up());
  CHECK(Pair(fips.dial(), usual.accept()).up());
  CHECK(Pair(usual.dial(), fips.accept()).up());
  const Pair refused(stranger.dial(), fips.accept());
  refused.dialler.check_failed(Cause::kWrongKey, "has another cluster key");
}

TEST_CASE("the first key dials, and every key is accepted") {
  const auto ids = TlsContext({key(1), key(2)}).key_ids();
  REQUIRE(ids.size() == 2);
  CHECK(ids[0] != ids[1]);
  const Pair pair({key(2), key(3)}, {key(1), key(2)});
  REQUIRE(pair.up());
  CHECK(pair.dialler.session->key_id() == ids[1]);
  CHECK(pair.acceptor.session->key_id() == ids[1]);
  CHECK_FALSE(Pair({key(3), key(2)}, {key(1), key(2)}).up());
}

TEST_CASE("both sides say that the key is wrong") {
  const Pair pair({key(1)}, {key(2)});
  pair.dialler.check_failed(Cause::kWrongKey, "another cluster key");
  pair.acceptor.check_failed(Cause::kWrongKey, "another cluster key");
  CHECK_FALSE(pair.dialler.session->established());
  CHECK_FALSE(pair.acceptor.session->established());
}

TEST_CASE("knowing the id of a key earns the same seven bytes as not knowing it") {
  const TlsContext ours({key(1)});
  const TlsContext theirs({key(2)});
  End dialler(theirs.dial());
  dialler.hear({});
  std::string hello = dialler.take();
  End unknown(ours.accept());
  unknown.hear(hello);
  hello.replace(hello.find(theirs.key_ids()[0]), 16, ours.key_ids()[0]);
  End known(ours.accept());
  known.hear(hello);
  known.check_failed(Cause::kWrongKey, "another cluster key");
  CHECK(known.wire.size() == 7);
  CHECK(known.wire == unknown.wire);
}

TEST_CASE("a recorded session cannot be played again") {
  const TlsContext context({key(1)});
  End dialler(context.dial());
  End first(context.accept());
  dialler.hear({});
  const std::string hello = dialler.take();
  first.hear(hello);
  dialler.hear(first.take());
  dialler.session->send("hello", dialler.wire);
  End second(context.accept());
  second.hear(hello + dialler.wire);
  second.check_failed(Cause::kOther, "failed the TLS handshake");
  CHECK(second.plain.empty());
}

TEST_CASE("a server with only a certificate is refused") {
  End dialler(TlsContext({key(1)}).dial());
  dialler.hear({});
  dialler.hear(Stranger(true).answer(dialler.take()));
  dialler.check_failed(Cause::kWrongKey, "certificate");
  CHECK_FALSE(dialler.session->established());
}

TEST_CASE("a client with no key gets only an alert") {
  End acceptor(TlsContext({key(1)}).accept());
  acceptor.hear(Stranger(false).answer(""));
  acceptor.check_failed(Cause::kWrongKey, "no cluster key");
  CHECK(acceptor.wire.size() == 7);
}

TEST_CASE("plain text is recognised by its first byte") {
  const TlsContext context({key(1)});
  for (const char first : {'\0', 'G'}) {
    End acceptor(context.accept());
    acceptor.hear({&first, 1});
    acceptor.check_failed(Cause::kPlainText, "runs with --insecure");
    CHECK(acceptor.wire.size() == 7);
    CHECK(acceptor.wire[0] == 0x15);

    End dialler(context.dial());
    dialler.hear({});
    CHECK(dialler.take()[0] == 0x16);
    dialler.hear({&first, 1});
    dialler.check_failed(Cause::kPlainText, "runs with --insecure");
    CHECK(dialler.wire.empty());
  }
}

TEST_CASE("an altered record ends the session") {
  Pair pair({key(1)}, {key(1)});
  pair.dialler.session->send("hello", pair.dialler.wire);
  pair.dialler.wire[6] ^= 1;
  pair.settle();
  pair.acceptor.check_failed(Cause::kOther, "broke the TLS session");
  CHECK(pair.acceptor.plain.empty());
}

TEST_CASE("a long session renews its traffic key and goes on") {
  Pair pair({key(1)}, {key(1)});
  constexpr size_t kRecords = 270'000;
  pair.dialler.session->send("x", pair.dialler.wire);
  const size_t record = pair.dialler.wire.size();
  for (size_t i = 1; i < kRecords; ++i) pair.dialler.session->send("x", pair.dialler.wire);
  CHECK(pair.dialler.wire.size() > kRecords * record);
  pair.settle();
  CHECK(pair.acceptor.plain.size() == kRecords);
}

}  // namespace
}  // namespace rdzv
