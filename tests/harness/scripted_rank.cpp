// A rank that lives through many calls. It takes one command a line, with tabs between the words,
// and answers each with one line of JSON. scripted_rank.py drives it. SIGUSR1 cancels a call.
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <memory>
#include <rdma_rendezvous/rendezvous.hpp>
#include <utility>

#include "common/duration.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace {

using namespace rdzv;
using rdma_rendezvous::Job;
using rdma_rendezvous::Json;
using Words = std::vector<std::string_view>;

std::unique_ptr<Job> job;
std::vector<Job> parents;  // of subgroups
std::atomic<rdzv_job*> cancellable;
std::vector<std::string> notices;

void handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

void leave() {
  cancellable = nullptr;
  job.reset();
}

void join_job(const Words& pairs) {
  rdma_rendezvous::Options options;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    const std::string value(pairs[i + 1]);
    if (pairs[i] == "job") options.job = value;
    if (pairs[i] == "rank") options.rank = parse_number(value);
    if (pairs[i] == "size") options.size = parse_number(value);
    if (pairs[i] == "root") options.root = value;
    if (pairs[i] == "hosts") options.hosts = value;
    if (pairs[i] == "network") options.network = value;
    if (pairs[i] == "secret") options.secret = value;
    if (pairs[i] == "replace") options.replace = true;
    if (pairs[i] == "grow") options.grow = true;
    if (pairs[i] == "timeout") options.timeout = std::chrono::milliseconds(parse_number(value));
  }
  options.on_notice = [](rdzv_notice /*kind*/, const char* text) {
    notices.push_back(json::string(text));
  };
  leave();
  job = std::make_unique<Job>(options);
  cancellable = job->get();
}

std::string exchange(Job& joined, std::string_view text) {
  std::vector<std::string> texts;
  for (const Json& value : joined.exchange(Json{std::string(text)})) texts.push_back(value.text);
  return json::array(texts);
}

std::string exchange_each(Job& joined, const Words& pairs) {
  std::map<uint32_t, Json> parts;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    parts[parse_number(pairs[i])] = {std::string(pairs[i + 1])};
  }
  std::vector<std::string> received;
  for (const auto& [source, value] : joined.exchange_each(parts)) {
    received.push_back(json::array({std::to_string(source), value.text}));
  }
  return json::array(received);
}

std::string pattern(uint32_t rank, size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; i++) bytes[i] = static_cast<char>(i % 251 + i / 65521 + rank);
  return bytes;
}

// Gives the size of each rank's payload, or null where its bytes are not that rank's pattern.
std::string exchange_pattern(Job& joined, size_t size) {
  std::vector<std::string> sizes;
  for (const std::string& bytes : joined.exchange(pattern(joined.rank(), size))) {
    const bool intact = bytes == pattern(sizes.size(), bytes.size());
    sizes.push_back(intact ? std::to_string(bytes.size()) : "null");
  }
  return json::array(sizes);
}

std::string describe(const Job& joined) {
  const auto number = [](std::optional<uint32_t> known) {
    return known ? std::to_string(*known) : "null";
  };
  std::vector<std::string> hosts;
  for (const std::string& host : joined.hosts()) hosts.push_back(json::string(host));
  std::vector<std::string> previous;
  for (const auto rank : joined.previous_ranks()) previous.push_back(number(rank));
  return json::object({{"rank", number(joined.rank())},
                       {"local_rank", number(joined.local_rank())},
                       {"local_size", number(joined.local_size())},
                       {"hosts", json::array(hosts)},
                       {"root", json::string(joined.root())},
                       {"previous_ranks", json::array(previous)},
                       {"previous_rounds", number(joined.previous_rounds())}});
}

std::string go_on_in(Job next) {
  cancellable = next.get();
  *job = std::move(next);
  return describe(*job);
}

std::string grow_job(Job& joined, const Words& words) {
  const uint32_t at_most = words.at(1) == "None" ? RDZV_ANY_NUMBER : parse_number(words[1]);
  std::optional<Job> larger = joined.grow(parse_number(words[0]), at_most);
  return larger ? go_on_in(std::move(*larger)) : "null";
}

std::string split_job(Job& joined, const Words& words) {
  std::optional<uint32_t> color;
  if (words.at(0) != "None") color = parse_number(words[0]);
  std::optional<Job> part = joined.split(color, std::stoll(std::string(words.at(1))));
  if (!part) return "null";
  parents.push_back(std::move(joined));
  return go_on_in(std::move(*part));
}

std::string return_to_parent() {
  Job parent = std::move(parents.at(parents.size() - 1));
  parents.pop_back();
  return go_on_in(std::move(parent));
}

std::string wait_for_loss(Job& joined, const Words& words) {
  std::chrono::milliseconds wait = rdma_rendezvous::kForever;
  if (!words.empty()) wait = std::chrono::milliseconds(parse_number(words[0]));
  std::vector<std::string> losses;
  for (const rdzv_loss& loss : joined.wait_for_loss(wait)) {
    losses.push_back(
        json::array({std::to_string(loss.rank), json::string(rdzv_loss_cause_name(loss.cause))}));
  }
  return json::array(losses);
}

std::string fork_sleeper() {
  const pid_t child = fork();
  if (child != 0) return std::to_string(child);
  sleep(120);
  _exit(0);
}

void interrupt_every_millisecond() {
  handle(SIGALRM, [](int /*signal*/) {});
  const itimerval timer{{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

std::string obey(std::string_view command, const Words& words) {
  if (command == "join") {
    join_job(words);
  } else if (command == "leave") {
    leave();
  } else if (command == "tick") {
    interrupt_every_millisecond();
  } else if (command == "fork") {
    return fork_sleeper();
  } else if (!job) {
    throw std::invalid_argument("no job was joined");
  } else if (command == "timeout") {
    job->set_timeout(std::chrono::milliseconds(parse_number(words.at(0))));
  } else if (command == "barrier") {
    job->barrier();
  } else if (command == "exchange") {
    return exchange(*job, words.at(0));
  } else if (command == "each") {
    return exchange_each(*job, words);
  } else if (command == "describe") {
    return describe(*job);
  } else if (command == "loss") {
    return wait_for_loss(*job, words);
  } else if (command == "shrink") {
    return go_on_in(job->shrink());
  } else if (command == "evict") {
    return go_on_in(job->shrink_evicting());
  } else if (command == "grow") {
    return grow_job(*job, words);
  } else if (command == "replace") {
    return go_on_in(job->replace());
  } else if (command == "split") {
    return split_job(*job, words);
  } else if (command == "parent") {
    return return_to_parent();
  } else if (command == "pattern") {
    return exchange_pattern(*job, parse_number(words.at(0)));
  } else {
    throw std::invalid_argument("unknown command " + quote(command));
  }
  return "null";
}

std::string answer(const std::string& line) {
  const Words words = split(line, '\t');
  const Time start = monotonic_now();
  std::vector<std::pair<std::string_view, std::string>> members;
  try {
    members.emplace_back("value", obey(words[0], {words.begin() + 1, words.end()}));
  } catch (const rdma_rendezvous::Error& error) {
    members = {{"error", json::string(rdzv_code_name(error.code()))},
               {"message", json::string(error.what())},
               {"ranks", json::numbers(error.ranks())}};
  }
  members.emplace_back("ms", std::to_string(to_ms(monotonic_now() - start)));
  members.emplace_back("notices", json::array(std::exchange(notices, {})));
  return json::object(members);
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);  // unlike stdio, the stream's own buffer resumes after a signal
  handle(SIGUSR1, [](int /*signal*/) {
    if (rdzv_job* target = cancellable) rdzv_cancel(target);
  });
  for (std::string line; std::getline(std::cin, line);)
    std::cout << answer(line) << '\n' << std::flush;
  leave();
  parents.clear();
}
