// The cluster key is an external pre-shared key, with ECDHE on top so that a key that leaks later
// does not open recorded traffic. No certificate is ever offered or trusted.
#include "daemon/shell/tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>

namespace rdzv {
namespace {

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};
template <class Type, auto release>
using Owned = std::unique_ptr<Type, Releaser<release>>;

constexpr const char* kCipherName = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> kCipherCode{0x13, 0x01};
constexpr size_t kRecordSize = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr size_t kRecordOverhead = 22;
// RFC 8446 allows AES-GCM about 2^24 records a key, and OpenSSL 3.0 does not count them.
constexpr uint32_t kRecordsPerKey = 1 << 18;
// A fatal protocol_version alert, by which a plain-text peer learns that this side speaks TLS.
constexpr std::string_view kBareAlert{"\x15\x03\x03\x00\x02\x02\x46", 7};

struct NamedKey {
  std::string id;  // travels in the clear, as the identity of the pre-shared key
  ClusterKey key;
};

std::string describe(unsigned long error) {
  const char* reason = ERR_reason_error_string(error);
  return reason ? reason : "no reason given";
}

void require(bool done) {
  if (!done) throw std::runtime_error("OpenSSL cannot set up TLS: " + describe(ERR_get_error()));
}

std::string fingerprint(const ClusterKey& key) {
  std::string input = "rdma-rendezvous key id 1";
  input.append(key.secret.begin(), key.secret.end());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  require(EVP_Digest(input.data(), input.size(), digest.data(), nullptr, EVP_sha256(), nullptr));
  std::string id;
  for (size_t i = 0; i < 8; ++i) id += fmt::format("{:02x}", digest[i]);
  return id;
}

// Null if memory has run out.
SSL_SESSION* as_ssl_session(SSL* ssl, const ClusterKey& key) {
  Owned<SSL_SESSION, SSL_SESSION_free> session(SSL_SESSION_new());
  const SSL_CIPHER* cipher = SSL_CIPHER_find(ssl, kCipherCode.data());
  const bool made =
      session && cipher &&
      SSL_SESSION_set1_master_key(session.get(), key.secret.data(), key.secret.size()) &&
      SSL_SESSION_set_cipher(session.get(), cipher) &&
      SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION);
  return made ? session.release() : nullptr;
}

}  // namespace

struct TlsContext::State {
  std::vector<NamedKey> keys;
  // Stands in for a key that we lack, so that a stranger cannot learn which ids we hold, and so
  // that every wrong key fails in the same way.
  ClusterKey decoy = ClusterKey::generate();
  Owned<BIO_METHOD, BIO_meth_free> transport;
  Owned<SSL_CTX, SSL_CTX_free> context;
};

namespace {

class Session final : public TlsSession {
 public:
  Session(std::shared_ptr<const TlsContext::State> state, bool dials)
      : state_(std::move(state)), ssl_(SSL_new(state_->context.get())), dials_(dials) {
    require(ssl_ != nullptr);
    BIO* bio = BIO_new(state_->transport.get());
    require(bio != nullptr);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    SSL_set_app_data(ssl_.get(), this);
    if (dials) {
      // With no trust roots, this fails every server that answers with a certificate.
      SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
      SSL_set_psk_use_session_callback(ssl_.get(), offer_key);
      SSL_set_connect_state(ssl_.get());
    } else {
      SSL_set_psk_find_session_callback(ssl_.get(), find_key);
      SSL_set_accept_state(ssl_.get());
    }
  }

  void receive(std::string_view bytes, std::string& plain, std::string& wire) override {
    if (!heard_ && !bytes.empty()) require_tls(bytes.front(), wire);
    input_ = bytes;
    output_ = &wire;
    if (!established_ && !shake_hands()) return;
    std::array<char, kRecordSize> record;
    while (!input_.empty() || SSL_pending(ssl_.get()) > 0) {
      ERR_clear_error();
      const int count = SSL_read(ssl_.get(), record.data(), record.size());
      if (!progressed(count)) return;
      plain.append(record.data(), count);
    }
  }

  void send(std::string_view plain, std::string& wire) override {
    if (!established_) throw TlsError(TlsError::Cause::kOther, "has not yet proved its key");
    output_ = &wire;
    if (plain.size() > kRecordSize) {
      wire.reserve(wire.size() + plain.size() + (plain.size() / kRecordSize + 1) * kRecordOverhead);
    }
    while (!plain.empty()) {
      ERR_clear_error();
      if (++records_ % kRecordsPerKey == 0) {
        SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
      }
      const int count = SSL_write(ssl_.get(), plain.data(), std::min(plain.size(), kRecordSize));
      if (count <= 0) throw explain(ERR_get_error());
      plain.remove_prefix(count);
    }
  }

  bool established() const override { return established_; }
  std::string key_id() const override { return established_ ? key_->id : ""; }

  // OpenSSL reads and writes the caller's own buffers. Its memory BIOs would copy every byte once
  // more, and keep their peak size for as long as the link lives.
  static Owned<BIO_METHOD, BIO_meth_free> make_transport() {
    Owned<BIO_METHOD, BIO_meth_free> method(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link"));
    require(method != nullptr);
    BIO_meth_set_read(method.get(), pull);
    BIO_meth_set_write(method.get(), push);
    BIO_meth_set_ctrl(method.get(), [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH;
    });
    return method;
  }

 private:
  static int pull(BIO* bio, char* buffer, int size) {
    std::string_view& input = static_cast<Session*>(BIO_get_data(bio))->input_;
    BIO_clear_retry_flags(bio);
    if (input.empty()) {
      BIO_set_retry_read(bio);
      return -1;
    }
    const size_t count = input.copy(buffer, size);
    input.remove_prefix(count);
    return static_cast<int>(count);
  }

  static int push(BIO* bio, const char* bytes, int size) {
    try {
      static_cast<Session*>(BIO_get_data(bio))->output_->append(bytes, size);
      return size;
    } catch (const std::bad_alloc&) {  // must not unwind through OpenSSL
      return -1;
    }
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** id, size_t* size,
                       SSL_SESSION** session) {
    auto& self = *static_cast<Session*>(SSL_get_app_data(ssl));
    self.key_ = &self.state_->keys.front();
    *id = reinterpret_cast<const unsigned char*>(self.key_->id.data());
    *size = self.key_->id.size();
    *session = as_ssl_session(ssl, self.key_->key);
    return *session != nullptr;
  }

  static int find_key(SSL* ssl, const unsigned char* id, size_t size, SSL_SESSION** session) {
    auto& self = *static_cast<Session*>(SSL_get_app_data(ssl));
    const std::string_view wanted(reinterpret_cast<const char*>(id), size);
    const auto& keys = self.state_->keys;
    const auto found = std::find_if(keys.begin(), keys.end(),
                                    [&](const NamedKey& key) { return key.id == wanted; });
    self.offered_key_ = true;
    self.key_ = found == keys.end() ? nullptr : &*found;
    *session = as_ssl_session(ssl, self.key_ ? self.key_->key : self.state_->decoy);
    return *session != nullptr;
  }

  void require_tls(char first, std::string& wire) {
    heard_ = true;
    if (first == SSL3_RT_HANDSHAKE || first == SSL3_RT_ALERT) return;
    if (!dials_) wire.append(kBareAlert);
    throw TlsError(TlsError::Cause::kPlainText,
                   first == 0 ? "speaks plain text, not TLS: it runs with --insecure, and this "
                                "daemon has a cluster key"
                              : "does not speak TLS: it is some other program, or runs with "
                                "--insecure");
  }

  bool shake_hands() {
    ERR_clear_error();
    if (!progressed(SSL_do_handshake(ssl_.get()))) return false;
    if (SSL_session_reused(ssl_.get()) != 1 || !key_) {
      throw TlsError(TlsError::Cause::kWrongKey, "did not prove that it holds the cluster key");
    }
    established_ = true;
    return true;
  }

  // False if OpenSSL needs more bytes.
  bool progressed(int result) const {
    if (result > 0) return true;
    const int state = SSL_get_error(ssl_.get(), result);
    if (state == SSL_ERROR_WANT_READ) return false;
    if (state == SSL_ERROR_ZERO_RETURN) throw TlsError(TlsError::Cause::kOther, "closed the link");
    throw explain(ERR_get_error());
  }

  TlsError explain(unsigned long error) const {
    using Cause = TlsError::Cause;
    if (established_) return {Cause::kOther, "broke the TLS session: " + describe(error)};
    switch (ERR_GET_REASON(error)) {
      // OpenSSL 3.0 reports a wrong key by the first of these alerts, and the RFC by the second.
      case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
      case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        if (!dials_) break;
        return {Cause::kWrongKey,
                fmt::format("has another cluster key: it does not accept key {}", key_->id)};
      case SSL_R_BINDER_DOES_NOT_VERIFY: return {Cause::kWrongKey, "has another cluster key"};
      case SSL_R_CERTIFICATE_VERIFY_FAILED:
        return {Cause::kWrongKey,
                "showed a certificate in place of the cluster key, so it is some other program"};
      case SSL_R_NO_SHARED_CIPHER:
      case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
        if (dials_ || offered_key_) break;
        return {Cause::kWrongKey, "offered no cluster key, so it is some other program"};
      default: break;
    }
    return {Cause::kOther, "failed the TLS handshake: " + describe(error)};
  }

  std::shared_ptr<const TlsContext::State> state_;  // outlives ssl_, whose BIO uses its method
  Owned<SSL, SSL_free> ssl_;
  const NamedKey* key_ = nullptr;
  std::string_view input_;         // these two are the caller's,
  std::string* output_ = nullptr;  // and good only during a call
  uint32_t records_ = 0;
  bool dials_;
  bool heard_ = false;
  bool offered_key_ = false;
  bool established_ = false;
};

}  // namespace

TlsContext::TlsContext(const std::vector<ClusterKey>& keys) : state_(std::make_shared<State>()) {
  if (keys.empty()) throw std::runtime_error("TLS needs a cluster key");
  ERR_clear_error();
  state_->transport = Session::make_transport();
  state_->context.reset(SSL_CTX_new(TLS_method()));
  SSL_CTX* context = state_->context.get();
  require(context != nullptr);
  require(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION));
  require(SSL_CTX_set_ciphersuites(context, kCipherName));
  // In FIPS mode OpenSSL may lack X25519, and then refuses any list that names it.
  if (!SSL_CTX_set1_groups_list(context, "X25519:P-256")) {
    ERR_clear_error();
    require(SSL_CTX_set1_groups_list(context, "P-256"));
  }
  require(SSL_CTX_set_num_tickets(context, 0));
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  for (const ClusterKey& key : keys) state_->keys.push_back({fingerprint(key), key});
}

TlsContext::~TlsContext() = default;

std::unique_ptr<TlsSession> TlsContext::dial() const {
  return std::make_unique<Session>(state_, true);
}

std::unique_ptr<TlsSession> TlsContext::accept() const {
  return std::make_unique<Session>(state_, false);
}

std::vector<std::string> TlsContext::key_ids() const {
  std::vector<std::string> ids;
  ids.reserve(state_->keys.size());
  for (const NamedKey& key : state_->keys) ids.push_back(key.id);
  return ids;
}

}  // namespace rdzv
