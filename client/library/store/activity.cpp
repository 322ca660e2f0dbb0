#include "client/library/store/activity.hpp"

#include "client/library/store/client.hpp"

namespace rdzv::store {

Activity::Activity(std::shared_ptr<Client> client)
    : client_(std::move(client)), id_(++client_->last_activity_) {
  if (client_->ended_) throw Error(*client_->ended_);
  client_->activities_[id_] = this;
}

Activity::~Activity() {
  end(std::nullopt);
  client_->activities_.erase(id_);
  client_->with_descriptor_.erase(this);
  client_->unseen_.erase(this);
  client_->stirred_.erase(this);
}

void Activity::start() {
  if (!ended_ && (needs_root() ? client_->is_open() : client_->is_linked())) resume();
}

void Activity::end(std::optional<Error> error, const std::string& reason) {
  if (std::exchange(ended_, true)) return;
  error_ = std::move(error);
  set_deadline(std::nullopt);
  client_->unsettled_.erase(id_);
  for (const RequestId id : std::exchange(requests_, {})) {
    client_->requests_.erase(id);
    tell(Cancel{id, reason.substr(0, kLongestReason)});
  }
  signal();
}

int Activity::descriptor() {
  if (!descriptor_) {
    descriptor_.emplace();
    client_->with_descriptor_.insert(this);
    if (signalled_) descriptor_->cancel();
    start();
  }
  return descriptor_->descriptor();
}

RequestId Activity::send(const Request& request) {
  const RequestId id = client_->send(request);
  requests_.insert(id);
  client_->requests_[id] = this;
  return id;
}

void Activity::tell(const Request& request) {
  if (client_->is_linked()) client_->send(request);
}

void Activity::forget(RequestId id) {
  requests_.erase(id);
  client_->requests_.erase(id);
}

void Activity::hand_over(RequestId id, Activity& heir) {
  heir.requests_.insert(requests_.extract(id));
  client_->requests_[id] = &heir;
}

void Activity::set_deadline(std::optional<Time> deadline) {
  if (deadline_) client_->deadlines_.erase({*deadline_, id_});
  deadline_ = deadline;
  if (deadline_) client_->deadlines_.emplace(*deadline_, id_);
}

void Activity::signal() {
  client_->unseen_.insert(this);
  if (client_->news_descriptor_) client_->stirred_.insert(this);
  client_->news_ = true;
  if (!std::exchange(signalled_, true) && descriptor_) descriptor_->cancel();
}

// One that has ended stays readable, like a socket at its end.
void Activity::acknowledge() {
  client_->unseen_.erase(this);
  if (!ended_ && std::exchange(signalled_, false) && descriptor_) descriptor_->acknowledge();
}

}  // namespace rdzv::store
