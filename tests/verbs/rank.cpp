// A rank for the tests: verbs-rank MODE [KEY=VALUE]... It prints what happened as a JSON object.
//
//   mesh     connect_all on a device of the mesh's own
//   pd       connect_all with this program's protection domain, memory and queues
//   own      one queue pair that this program made, to the other of two ranks
//   every    connect_all, then a write over every queue pair, and again to memory shared later
//   datagram two UD queue pairs on each of two ranks
//   exchange exchanges a blank endpoint
//   decline  declines to connect
//   ports    lists the ports
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <rdma_rendezvous/verbs.hpp>
#include <sstream>

namespace {

namespace verbs = rdma_rendezvous::verbs;
using rdma_rendezvous::Job;
using rdma_rendezvous::Rank;

std::map<std::string, std::string> given;
std::ostringstream report;

template <class T>
void note(const std::string& key, const T& value) {
  report << std::quoted(key) << ":" << value << ",";
}

template <class T>
void note_list(const std::string& key, const std::vector<T>& values) {
  std::ostringstream list;
  for (const T& value : values) list << (list.tellp() > 0 ? "," : "") << value;
  note(key, "[" + list.str() + "]");
}

int number(const std::string& key, int fallback = -1) {
  return given.count(key) != 0 ? std::stoi(given[key]) : fallback;
}

verbs::Options read_options() {
  verbs::Options options;
  options.device = given["device"];
  options.gid_subnet = given["gid_subnet"];
  options.mtu = number("mtu");
  options.read_depth = number("read_depth");
  options.ack_timeout = number("ack_timeout");
  options.retry_count = number("retry_count");
  options.rnr_retry = number("rnr_retry");
  options.rnr_timer = number("rnr_timer");
  options.traffic_class = number("traffic_class");
  options.send_depth = number("send_depth");
  options.access = number("access");
  options.rails = number("rails", 1);
  options.queue_pairs = number("queue_pairs", 1);
  options.answer_timeout = std::chrono::milliseconds(number("answer_timeout", 0));
  options.prove = given.count("prove") != 0;
  options.probe = given.count("no_probe") == 0;
  options.channel = given.count("channel") != 0;
  if (given.count("extended") != 0) options.send_ops = IBV_QP_EX_WITH_RDMA_WRITE;
  if (given.count("peers") != 0) {
    std::vector<Rank> peers;
    std::istringstream list(given["peers"]);
    for (std::string peer; std::getline(list, peer, ',');) peers.push_back(std::stoul(peer));
    options.peers = peers;
  }
  return options;
}

// What the kernel says that this process holds.
void note_resources(const std::string& key) {
  if (given.count("resources") == 0) return;
  const std::string command = "for kind in qp cq mr pd; do rdma resource show $kind pid " +
                              std::to_string(getpid()) + " | grep -c pid; done";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a pipeline, and has no input
  const std::unique_ptr<FILE, int (*)(FILE*)> counts(popen(command.c_str(), "r"), pclose);
  for (const char* kind : {"qp", "cq", "mr", "pd"}) {
    char line[16];
    if (fgets(line, sizeof line, counts.get()) != nullptr) note(key + "_" + kind, std::stoi(line));
  }
}

void note_attributes(ibv_qp* qp) {
  ibv_qp_attr found{};
  ibv_qp_init_attr initial{};
  ibv_query_qp(qp, &found, IBV_QP_STATE | IBV_QP_AV, &initial);
  note("mtu", 128 << found.path_mtu);
  note("read_depth", +found.max_rd_atomic);
  note("ack_timeout", +found.timeout);
  note("retry_count", +found.retry_cnt);
  note("rnr_retry", +found.rnr_retry);
  note("rnr_timer", +found.min_rnr_timer);
  note("traffic_class", +found.ah_attr.grh.traffic_class);
  note("gid_index", +found.ah_attr.grh.sgid_index);
  note("send_psn", found.sq_psn);
  note("access", found.qp_access_flags);
  note("qpn", qp->qp_num);
}

void wait_for_completion(ibv_cq* cq) {
  ibv_wc done{};
  while (ibv_poll_cq(cq, 1, &done) == 0) usleep(1000);
  if (done.status != IBV_WC_SUCCESS) throw std::runtime_error(ibv_wc_status_str(done.status));
}

// Slot r of a rank's memory gets r + 1 from rank r. The slot after those is what this rank writes.
class Slots {
 public:
  explicit Slots(const Job& job)
      : rank_(job.rank()),
        size_(job.size()),
        count_(number("slots", 0) + size_ + 1),
        slots_(static_cast<Rank*>(valloc(bytes())), std::free) {
    std::fill_n(slots_.get(), count_, 0);
    slots_[size_] = rank_ + 1;
  }

  void* data() { return slots_.get(); }
  size_t bytes() const { return count_ * sizeof(Rank); }

  void write(ibv_qp* qp, const ibv_mr& mine, const verbs::Endpoint& remote) {
    const uint64_t base =
        given.count("iova") != 0 ? number("iova") : reinterpret_cast<uintptr_t>(data());
    ibv_sge source{base + size_ * sizeof(Rank), sizeof(Rank), mine.lkey};
    ibv_send_wr request{};
    request.sg_list = &source;
    request.num_sge = 1;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.rdma = {remote.region().address + rank_ * sizeof(Rank), remote.region().rkey};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qp, &request, &refused) != 0) throw std::runtime_error("cannot post");
    wait_for_completion(qp->send_cq);
  }

  // An unreliable write may land after its completion, so wait a while for those that are due.
  void note_writers(size_t due) const {
    std::vector<Rank> writers;
    for (int tries = 0; tries < 1000 && (tries == 0 || writers.size() < due); tries++) {
      if (tries != 0) usleep(10000);
      writers.clear();
      for (Rank rank = 0; rank < size_; rank++) {
        if (slots_[rank] == rank + 1) writers.push_back(rank);
      }
    }
    note_list("writers", writers);
  }

 private:
  Rank rank_;
  uint32_t size_;
  size_t count_;
  std::unique_ptr<Rank[], void (*)(void*)> slots_;  // on a page boundary, as an iova needs
};

void use(Job& job, const verbs::Mesh& mesh, Slots& slots, const ibv_mr* mine) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  note("returned_at", std::to_string(now.count()));
  note_list("peers", mesh.peers());
  note("port", verbs::Endpoint::copy_of(*mesh.rail(0).port).to_json());
  if (!mesh.peers().empty()) note_attributes(mesh.qp(mesh.peers().back()));
  if (given.count("idle") != 0) return job.barrier();
  for (const Rank peer : mesh.peers()) {
    slots.write(mesh.qp(peer), mine != nullptr ? *mine : *mesh.mr(), mesh.remote(peer));
  }
  note_resources("during");
  job.barrier();
  slots.note_writers(0);
}

void mesh_on_own_device(Job& job) {
  Slots slots(job);
  verbs::Options options = read_options();
  options.buffer = slots.data();
  options.buffer_size = slots.bytes();
  if (number("iova") == 0) {
    options.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED;
  }
  options.regions.resize(number("regions", 0));
  options.region_addresses.resize(number("addresses", 0));
  use(job, verbs::connect_all(job, options), slots, nullptr);
}

auto make_cq(const verbs::Device& device) {
  return std::unique_ptr<ibv_cq, int (*)(ibv_cq*)>(
      ibv_create_cq(device.context(), number("cq_size", 64), nullptr, nullptr, 0), ibv_destroy_cq);
}

void mesh_on_given_pd(Job& job) {
  Slots slots(job);
  const verbs::Device device(job);
  verbs::Options options = read_options();
  verbs::Memory memory = verbs::register_memory(device.pd(), slots.data(), slots.bytes());
  if (given.count("iova") != 0) {
    options.region_addresses.push_back(number("iova"));
    memory.reset(ibv_reg_mr_iova2(device.pd(), slots.data(), slots.bytes(), number("iova"),
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
  }
  const auto cq = make_cq(device);
  ibv_srq_init_attr shared{nullptr, {16, 1, 0}};
  const std::unique_ptr<ibv_srq, int (*)(ibv_srq*)> srq(ibv_create_srq(device.pd(), &shared),
                                                        ibv_destroy_srq);
  options.regions = {memory.get()};
  options.send_cq = cq.get();
  options.srq = srq.get();
  const verbs::Mesh mesh = verbs::connect_all(job, device.pd(), options);
  const ibv_qp* qp = mesh.qp(mesh.peers().at(0));
  note("queues_as_given", qp->send_cq == cq.get() && qp->recv_cq == mesh.cq() &&
                              qp->srq == srq.get() && qp->pd == device.pd());
  use(job, mesh, slots, memory.get());
}

// Through the extended interface and the channel, if the mesh was asked for them.
void write_word(const rdzv_verbs_rail& rail, ibv_qp* qp, const uint32_t* word, uint64_t address,
                uint32_t rkey) {
  ibv_sge source{reinterpret_cast<uintptr_t>(word), sizeof *word, rail.mr->lkey};
  if (given.count("channel") != 0) ibv_req_notify_cq(rail.cq, 0);
  if (given.count("extended") != 0) {
    ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
    ibv_wr_start(extended);
    extended->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(extended, rkey, address);
    ibv_wr_set_sge_list(extended, 1, &source);
    if (ibv_wr_complete(extended) != 0) throw std::runtime_error("cannot post");
  } else {
    ibv_send_wr request{0, nullptr, &source, 1, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED};
    request.wr.rdma = {address, rkey};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qp, &request, &refused) != 0) throw std::runtime_error("cannot post");
  }
  if (given.count("channel") != 0) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(rail.channel, &cq, &context) != 0) throw std::runtime_error("no event");
    ibv_ack_cq_events(cq, 1);
  }
  wait_for_completion(rail.cq);
}

// Each word that arrives names its source: 100 times the rank, and the queue pair's index, plus 1.
void use_every_queue_pair(Job& job) {
  constexpr size_t kMost = 8;  // queue pairs to a peer
  const size_t words = job.size() * kMost;
  std::vector<uint32_t> first(words + 1);
  verbs::Options options = read_options();
  options.buffer = first.data();
  options.buffer_size = first.size() * sizeof(uint32_t);
  const verbs::Mesh mesh = verbs::connect_all(job, options);

  // A region for each word, on each rail.
  std::vector<uint32_t> later(words);
  std::vector<verbs::Memory> owners;
  std::vector<ibv_mr*> regions;
  std::vector<std::string> devices;
  for (size_t rail = 0; rail < mesh.rail_count(); rail++) {
    devices.push_back('"' + std::string(mesh.rail(rail).port->device) + '"');
    for (uint32_t& word : later) {
      owners.push_back(verbs::register_memory(mesh.rail(rail).pd, &word, sizeof word));
      regions.push_back(owners.back().get());
    }
  }
  note_list("devices", devices);
  if (given.count("stray_region") != 0) regions.push_back(nullptr);
  const verbs::Shared shared = mesh.share(job, regions);

  for (const Rank peer : mesh.peers()) {
    for (size_t index = 0; index < mesh.qp_count(peer); index++) {
      const size_t rail = index % mesh.rail_count();
      const size_t slot = job.rank() * kMost + index;
      const rdzv_verbs_region buffer = mesh.remote(peer, index).region();
      const rdzv_verbs_region word = shared.regions(peer, rail).at(slot);
      first.back() = 100 * job.rank() + index + 1;
      write_word(mesh.rail(rail), mesh.qp(peer, index), &first.back(),
                 buffer.address + slot * sizeof(uint32_t), buffer.rkey);
      write_word(mesh.rail(rail), mesh.qp(peer, index), &first.back(), word.address, word.rkey);
    }
  }
  job.barrier();
  first.pop_back();
  for (const auto& [key, all] : {std::pair("in_buffer", first), std::pair("in_shared", later)}) {
    std::vector<uint32_t> arrived;
    std::remove_copy(all.begin(), all.end(), std::back_inserter(arrived), 0);
    note_list(key, arrived);
  }
}

void datagrams(Job& job) {
  constexpr size_t kHeader = 40 / sizeof(uint32_t);  // a datagram arrives after its global header
  const verbs::Device device(job);
  const auto cq = make_cq(device);
  std::array<std::array<uint32_t, kHeader + 1>, 3> memory{};  // two to receive, and one to send
  const verbs::Memory mr = verbs::register_memory(device.pd(), memory.data(), sizeof memory);
  std::vector<std::unique_ptr<ibv_qp, int (*)(ibv_qp*)>> qps;
  std::vector<verbs::Endpoint> mine;
  for (size_t i = 0; i < 2; i++) {
    ibv_qp_init_attr attributes{nullptr, cq.get(), cq.get(), nullptr, {4, 4, 1, 1, 0}, IBV_QPT_UD};
    ibv_qp* qp = qps.emplace_back(ibv_create_qp(device.pd(), &attributes), ibv_destroy_qp).get();
    verbs::activate(qp, mine.emplace_back(verbs::describe(job, qp)));
    ibv_sge inbox{reinterpret_cast<uintptr_t>(memory[i].data()), sizeof memory[i], mr->lkey};
    ibv_recv_wr request{0, nullptr, &inbox, 1};
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(qp, &request, &refused) != 0) throw std::runtime_error("cannot post");
  }
  const std::vector<verbs::Endpoint> theirs = job.exchange(mine).at(1 - job.rank());
  const verbs::AddressHandle handle = verbs::create_ah(device.pd(), mine[0], theirs[0]);
  for (size_t i = 0; i < 2; i++) {
    memory[2][i] = 100 * job.rank() + i + 1;
    ibv_sge source{reinterpret_cast<uintptr_t>(&memory[2][i]), sizeof(uint32_t), mr->lkey};
    ibv_send_wr request{0, nullptr, &source, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};
    request.wr.ud = {handle.get(), theirs[i].qp_num, theirs[i].qkey};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qps[0].get(), &request, &refused) != 0)
      throw std::runtime_error("cannot post");
  }
  for (int i = 0; i < 4; i++) wait_for_completion(cq.get());
  note_list("received", std::vector{memory[0][kHeader], memory[1][kHeader]});
  job.barrier();
  verbs::connect(qps[0].get(), mine[0], theirs[0]);
}

void move_to_init(ibv_qp* qp) {
  ibv_qp_attr init{};
  init.qp_state = IBV_QPS_INIT;
  init.port_num = 1;
  init.qp_access_flags = number("from_init");
  const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (ibv_modify_qp(qp, &init, mask) != 0) throw std::runtime_error("cannot move to INIT");
}

void own_queue_pair(Job& job) {
  Slots slots(job);
  const verbs::Options options = read_options();
  const verbs::Device device(job, options);
  const verbs::Memory memory = verbs::register_memory(device.pd(), slots.data(), slots.bytes());
  const auto cq = make_cq(device);
  ibv_qp_init_attr attributes{nullptr, cq.get(), cq.get(), nullptr, {4, 4, 1, 1, 0}, IBV_QPT_RC};
  if (given["type"] == "uc") attributes.qp_type = IBV_QPT_UC;
  const std::unique_ptr<ibv_qp, int (*)(ibv_qp*)> qp(ibv_create_qp(device.pd(), &attributes),
                                                     ibv_destroy_qp);
  verbs::Endpoint mine = verbs::describe(job, qp.get(), options);
  mine.add_region(*memory);
  if (given.count("no_psn") != 0) mine.flags |= RDZV_VERBS_NO_PSN;
  note("endpoint", mine.to_json());

  const std::vector<verbs::Endpoint> all = job.exchange(mine);
  verbs::compare(all);
  const verbs::Endpoint& theirs = all.at(1 - job.rank());
  if (given.count("from_init") != 0) move_to_init(qp.get());
  verbs::connect(qp.get(), mine, theirs, options);
  note_attributes(qp.get());
  job.barrier();
  try {
    if (given.count("idle") == 0) slots.write(qp.get(), *memory, theirs);
  } catch (const std::runtime_error& error) {
    note("write_failed", std::quoted(error.what()));
  }
  job.barrier();
  slots.note_writers(number("writers", 1));
  if (given.count("twice") != 0) verbs::connect(qp.get(), mine, theirs, options);
}

void list_ports() {
  std::vector<std::string> rows;
  for (const verbs::Port& port : verbs::list_ports()) {
    std::ostringstream row;
    row << "[" << std::quoted(port.device) << "," << port.port << "," << std::quoted(port.state)
        << "," << std::quoted(port.link_name) << "," << std::quoted(port.gid) << "," << port.mtu
        << "," << std::quoted(port.problem) << "]";
    rows.push_back(row.str());
  }
  note_list("ports", rows);
}

void run_in_job(const std::string& mode) {
  Job job = Job::from_environment();
  try {
    if (mode == "mesh") mesh_on_own_device(job);
    if (mode == "pd") mesh_on_given_pd(job);
    if (mode == "every") use_every_queue_pair(job);
    if (mode == "datagram") datagrams(job);
    if (mode == "own") own_queue_pair(job);
    if (mode == "exchange") job.exchange(verbs::Endpoint());
    if (mode == "decline") verbs::decline(job, given["reason"]);
  } catch (const rdma_rendezvous::Error& error) {
    note("error", std::quoted(rdzv_code_name(error.code())));
    note("message", std::quoted(error.what()));
    note_list("ranks", error.ranks());
  }
  note_resources("after");
  if (given.count("then_exchange") != 0) note_list("exchanged", job.exchange(job.rank()));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    given[word.substr(0, equals)] = equals == std::string::npos ? "" : word.substr(equals + 1);
  }
  words.at(0) == "ports" ? list_ports() : run_in_job(words[0]);
  std::cout << "{" << report.str() << "\"mode\":" << std::quoted(words[0]) << "}\n";
}
