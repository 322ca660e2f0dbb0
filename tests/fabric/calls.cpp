// fabric-calls CALL [NAME=VALUE...]
//
// Makes one of the verbs library's calls with those options, writes over what it connected, and
// prints a line of JSON. If the call fails, the line has its error.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <map>
#include <rdma_rendezvous/verbs_peers.hpp>
#include <sstream>

namespace rr = rdma_rendezvous;
namespace verbs = rr::verbs;

namespace {

constexpr size_t kPage = 4096;

class Program {
 public:
  explicit Program(std::map<std::string, std::string> words) : words_(std::move(words)) {
    options_.device = words_["device"];
    options_.gpu = words_["gpu"];
    options_.rails = number("rails", 1);
    options_.queue_pairs = number("queue_pairs", 1);
    options_.send_depth = number("send_depth", -1);
    options_.access = number("access", -1);
    options_.answer_timeout = std::chrono::milliseconds(number("answer_timeout", 0));
    options_.probe = number("probe", 1) != 0;
    if (has("relaxed")) options_.relaxed_ordering = number("relaxed", 0) != 0;
    if (has("peer")) options_.peers = {static_cast<rr::Rank>(number("peer", 0))};
    options_.buffer = memory_ = map(PROT_READ | PROT_WRITE);
    options_.buffer_size = kPage;
    // A GPU's memory has an address that the processor cannot use.
    if (has("gpu_memory")) options_.buffer = has("no_pointer") ? nullptr : map(PROT_NONE);
    if (has("dmabuf")) {
      options_.dmabuf_fd = file_;
      options_.dmabuf_offset = kPage;
    }
  }

  void run(const std::string& call) {
    if (call == "mesh") return mesh();
    if (call == "forks") return forks();
    if (call == "reconnect") return reconnect();
    if (call == "own") return own();
    if (call == "listen") return listen();
    if (call == "dial") return dial();
    throw std::invalid_argument(call);
  }

  template <class T>
  void add(const char* key, const T& value) {
    report_ << (report_.tellp() == 0 ? "{\"" : ", \"") << key << "\": " << value;
  }
  void add_text(const char* key, const std::string& text) { add(key, std::quoted(text)); }
  void print() {
    std::cout << report_.str() << "}\n" << std::flush;
    report_.str("");
  }

 private:
  bool has(const char* name) const { return words_.contains(name); }
  int number(const char* name, int fallback) const {
    return has(name) ? std::stoi(words_.at(name)) : fallback;
  }

  // The second page of the file, which stands for a dma-buf.
  uint8_t* map(int protection) const {
    if (ftruncate(file_, 2 * kPage) != 0) throw std::runtime_error("ftruncate");
    return static_cast<uint8_t*>(mmap(nullptr, kPage, protection, MAP_SHARED, file_, kPage));
  }

  // The test changes the wiring meanwhile.
  void pause() const {
    if (!has("pause")) return;
    std::cerr << "paused\n";
    std::cin.get();
  }

  rr::Job join() {
    rr::Options options;
    options.on_notice = [this](rdzv_notice notice, const char* text) {
      if (notice == RDZV_WARNING) add_text("warning", text);
    };
    return rr::Job(options);
  }

  void add_rail(const rdzv_verbs_rail& rail) {
    add_text("device", rail.port->device);
    add_text("why", rail.why);
    add("gid_index", rail.port->gid_index);
    add("send_depth", rail.send_depth);
    add("recv_depth", rail.recv_depth);
  }

  // Sets a byte of the other side's buffer to 1.
  void write(ibv_qp* qp, const ibv_mr& mr, const verbs::Endpoint& remote, size_t byte) {
    memory_[kPage - 1] = 1;
    ibv_sge source{reinterpret_cast<uintptr_t>(mr.addr) + kPage - 1, 1, mr.lkey};
    ibv_send_wr request{.sg_list = &source,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE,
                        .send_flags = IBV_SEND_SIGNALED,
                        .wr = {.rdma = {remote.region().address + byte, remote.region().rkey}}};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qp, &request, &refused) != 0) return;
    for (ibv_wc done{}; ibv_poll_cq(qp->send_cq, 1, &done) == 0;) continue;
  }

  void add_arrived() { add("arrived", std::count(memory_, memory_ + kPage - 1, 1)); }

  void write_to_all(rr::Job& job, const verbs::Mesh& mesh) {
    for (const rr::Rank peer : mesh.peers()) {
      for (size_t i = 0; i < mesh.qp_count(peer); i++) {
        write(mesh.qp(peer, i), *mesh.rail(i % mesh.rail_count()).mr, mesh.remote(peer, i),
              job.rank() * mesh.qp_count(peer) + i);
      }
    }
    job.barrier();
    add_rail(mesh.rail(0));
    add_arrived();
  }

  void mesh() {
    rr::Job job = join();
    if (has("split")) job = job.split(job.local_rank(), 0).value();
    const verbs::Mesh mesh = verbs::connect_all(job, options_);
    add("exchanges", job.rounds());
    write_to_all(job, mesh);
  }

  // The child skips the leak check at exit, since what it spares of its parent's is never freed.
  void forks() {
    if (fork_beside_a_mesh() == 0) _exit(0);
  }

  // A child returns from here, and so destroys its copies of everything.
  pid_t fork_beside_a_mesh() {
    rr::Job job = join();
    const verbs::Device device = verbs::choose(job, options_);
    const verbs::Memory mr = verbs::register_memory(device.pd(), memory_, kPage);
    const verbs::Mesh mesh = verbs::connect_all(job, device.pd(), options_);
    const pid_t child = fork();
    if (child == 0) return 0;
    int status = -1;
    waitpid(child, &status, 0);
    add("child_status", status);
    job.barrier();
    write_to_all(job, mesh);
    return child;
  }

  // Rank 0's queue pairs to rank 1 break. Other ranks only wait.
  void reconnect() {
    rr::Job job = join();
    verbs::Mesh mesh = verbs::connect_all(job, options_);
    for (size_t i = 0; job.rank() == 0 && i < mesh.qp_count(1); i++) {
      ibv_qp_attr broken{.qp_state = IBV_QPS_ERR};
      ibv_modify_qp(mesh.qp(1, i), &broken, IBV_QP_STATE);
    }
    for (bool mended = job.rank() > 1; !mended;) {
      pause();
      try {
        mesh.reconnect(job, 1 - job.rank());
        mended = true;
      } catch (const rr::Error& error) {
        if (!has("pause")) throw;
        std::cerr << error.what() << '\n';
      }
    }
    write_to_all(job, mesh);
  }

  // Ranks r and r + size / 2 connect queue pairs that they took to INIT themselves.
  void own() {
    rr::Job job = join();
    const verbs::Device device = verbs::choose(job, options_);
    const verbs::Memory mr = verbs::register_memory(device.pd(), memory_, kPage);
    const std::unique_ptr<ibv_cq, int (*)(ibv_cq*)> cq(
        ibv_create_cq(device.context(), 1, nullptr, nullptr, 0), ibv_destroy_cq);
    ibv_qp_init_attr shape{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    const std::unique_ptr<ibv_qp, int (*)(ibv_qp*)> qp(ibv_create_qp(device.pd(), &shape),
                                                       ibv_destroy_qp);
    ibv_qp_attr set{
        .qp_state = IBV_QPS_INIT,
        .qp_access_flags = static_cast<unsigned>(number("init", IBV_ACCESS_REMOTE_WRITE)),
        .pkey_index = static_cast<uint16_t>(number("init_pkey", 0)),
        .port_num = 1};
    ibv_modify_qp(qp.get(), &set,
                  IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);

    const rr::Rank peer =
        number("swap_with", static_cast<int>((job.rank() + job.size() / 2) % job.size()));
    const verbs::Options options{.access = options_.access, .regions = {mr.get()}};
    verbs::Endpoint remote;
    if (has("one_call")) {
      remote = verbs::connect_peer(job, qp.get(), peer, options);
    } else {
      verbs::Endpoint mine = verbs::describe(job, qp.get());
      mine.add_region(*mr);
      remote = job.exchange(mine)[peer];
      pause();
      verbs::connect(qp.get(), mine, remote, options);
      job.barrier();
    }
    ibv_query_qp(qp.get(), &set, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, &shape);
    job.barrier();
    write(qp.get(), *mr, remote, 0);
    job.barrier();
    add_rail(device.rail());
    add("access", set.qp_access_flags);
    add("pkey_index", set.pkey_index);
    add_arrived();
  }

  // Prints a line when it listens, and one for each peer once that has gone.
  void listen() {
    rr::Store store("fabric", "10.77.0.1");
    verbs::Listener listener(store, words_["name"], options_);
    std::cerr << "listening\n";
    for (int count = number("count", 1); count > 0; count--) {
      const verbs::Peer peer = listener.accept();
      peer.gone(rr::kForever);
      add_rail(peer.rail());
      add_arrived();
      if (count > 1) print();
    }
  }

  void dial() {
    rr::Store store("fabric", "10.77.0.1");
    std::optional<verbs::Listener> own;
    if (has("own")) own.emplace(store, words_["own"], options_);
    const verbs::Peer peer = verbs::dial(store, words_["name"], options_, own ? &*own : nullptr);
    write(peer.qp(), *peer.mr(), peer.remote(), number("byte", 0));
    add_rail(peer.rail());
    add_text("remote", peer.remote().device);
    pause();
  }

  std::map<std::string, std::string> words_;
  int file_ = memfd_create("memory", MFD_CLOEXEC);
  uint8_t* memory_ = nullptr;
  verbs::Options options_;
  std::ostringstream report_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::map<std::string, std::string> words;
  for (int i = 2; i < argc; i++) {
    const std::string word = argv[i];
    const size_t sign = std::min(word.find('='), word.size());
    words[word.substr(0, sign)] = word.substr(std::min(sign + 1, word.size()));
  }
  Program program(words);
  try {
    program.run(argv[1]);
  } catch (const rr::Error& error) {
    program.add_text("error", rdzv_code_name(error.code()));
    program.add_text("message", error.what());
  }
  program.print();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
