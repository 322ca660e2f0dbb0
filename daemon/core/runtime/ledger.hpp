// What each user holds, against the quotas.
//
// Nothing is ever given back by hand. A Charge or a Holding is a member of the object that it pays
// for, and a buffer carries its own, so each ends with what it stands for. They may outlive the
// ledger, as the bytes that the shell has yet to send do.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/core/runtime/self.hpp"

namespace rdzv {

class Ledger {
 public:
  // A socket is a TCP connection made on a user's behalf. Those who make them keep within a share.
  enum class Resource : uint8_t { kConnection, kSocket, kJob };

  explicit Ledger(const Self& self) : self_(self) {}

  // Each gives the error that taking more would cause, if any. Holdings of one key are one job.
  std::optional<Error> check_connection(Uid uid) const;
  std::optional<Error> check_job(Uid uid, const std::string& key) const;
  std::optional<Error> check_memory(Uid uid, uint64_t bytes) const;
  // A reply may pass the quota by a little, so that a user who has filled it can still see why.
  std::optional<Error> check_reply(Uid uid, uint64_t bytes) const;
  // For when the system refuses memory that the quotas allow.
  Error out_of_memory() const;

  // Charges the buffer behind `bytes` until its last slice has gone, unless it is charged already.
  void charge(Uid uid, const Bytes& bytes);
  // The same for all of a rope, whose copies then cost nothing.
  void charge(Uid uid, Rope& rope);

  uint64_t memory() const { return *total_; }
  uint64_t jobs() const;
  uint32_t sockets(Uid uid) const { return count(uid, Resource::kSocket); }
  // Whether that user may have one more daemon looked for.
  bool has_socket_for(Uid uid) const {
    return sockets(uid) < std::clamp<uint64_t>(self_.machine.descriptor_limit / 16, 2, 256);
  }

 private:
  friend class Charge;
  friend class Holding;

  struct Account {
    Uid uid = 0;
    std::shared_ptr<uint64_t> total;
    uint64_t memory = 0;
    std::array<uint32_t, 2> counts{};
    std::map<std::string, uint32_t> jobs;
  };

  std::shared_ptr<Account> open(Uid uid);
  const Account& account(Uid uid) const;
  uint32_t count(Uid uid, Resource resource) const;
  std::optional<Error> check(const Account& held, uint64_t bytes, uint64_t leeway = 0) const;
  uint64_t room_for_all() const;
  Error over(Uid uid, const std::string& amount, const char* key,
             const char* remedy = "Wait for its other jobs to end") const;

  const Self& self_;
  std::shared_ptr<uint64_t> total_ = std::make_shared<uint64_t>();
  std::map<Uid, std::shared_ptr<Account>> accounts_;
  size_t sweep_at_ = 0;
};

// Some bytes of a user's memory.
class Charge : public Lease {
 public:
  Charge(Ledger& ledger, Uid uid, uint64_t bytes = 0);
  Charge(Charge&& other) noexcept;
  ~Charge() override { set(0); }

  // For memory that is in use already, or is small and bounded.
  void set(uint64_t bytes);
  void add(uint64_t bytes) { set(bytes_ + bytes); }
  // These change nothing if that would pass the quota.
  std::optional<Error> try_set(uint64_t bytes);
  std::optional<Error> try_add(uint64_t bytes) { return try_set(bytes_ + bytes); }
  // Like try_add, but throws the error.
  void require(uint64_t bytes);
  uint64_t bytes() const { return bytes_; }

 private:
  const Ledger& ledger_;
  std::shared_ptr<Ledger::Account> account_;
  uint64_t bytes_ = 0;
};

// One of a user's connections, sockets or jobs.
class Holding {
 public:
  Holding(Ledger& ledger, Uid uid, Ledger::Resource resource, std::string key = {});
  Holding(const Holding&) = delete;
  ~Holding();

 private:
  std::shared_ptr<Ledger::Account> account_;
  Ledger::Resource resource_;
  std::string key_;
};

}  // namespace rdzv
