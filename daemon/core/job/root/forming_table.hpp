// The groups that are forming at this root, by name and evidence. It hands each message from a host
// to the right one, and a group that has formed to whoever runs its rounds.
#pragma once

#include "daemon/core/job/root/forming_group.hpp"

namespace rdzv {

class FormingTable : FormingGroup::Owner {
 public:
  using Formed = std::function<void(std::shared_ptr<const Lineup>)>;

  FormingTable(const RootParts& parts, NearMisses& near_misses, Formed formed)
      : parts_(parts), near_misses_(near_misses), formed_(std::move(formed)) {}

  void handle(mesh::DaemonId from, const mesh::Announce& message);
  void handle(mesh::DaemonId from, const mesh::Withdraw& message);
  void handle(mesh::DaemonId from, const mesh::Vouch& message);
  void handle(mesh::DaemonId from, const mesh::Expect& message);
  void handle(mesh::DaemonId from, const mesh::Ask& message);
  void handle(mesh::DaemonId from, const mesh::Cancel& message);

  void on_lost(const PeerLoss& loss);
  // Drops them all. Their hosts announce them again to the next daemon here.
  void stop();

  // Whether ranks wait under that name.
  bool has(const mesh::JobName& name);
  std::vector<JobStatus> status(Uid asker);

 private:
  void on_formed(const FormingGroup* group, std::shared_ptr<const Lineup> lineup) override;
  void on_expired(const FormingGroup* group, const mesh::JobName& name) override;
  std::vector<FormingGroup*> named(const mesh::JobName& name) override;
  bool is_crowded(Uid uid) const override;
  // The group that ranks with that name and evidence are in, or else were in. It may be null.
  FormingGroup* find(const mesh::JobName& name);
  void refuse(mesh::DaemonId host, const mesh::Announce& message, const Error& error);

  const RootParts parts_;
  NearMisses& near_misses_;
  Formed formed_;
  std::map<Uid, std::multimap<std::string, FormingGroup>> groups_;
  bool stopping_ = false;
};

}  // namespace rdzv
