#include "client/cli/job_options.hpp"

#include "client/cli/output.hpp"
#include "client/cli/secret_option.hpp"

namespace rdzv::cli {
namespace {

void on_notice(rdzv_notice notice, const char* text) {
  if (notice == RDZV_PROGRESS) show_progress(text);
  if (notice == RDZV_WARNING) say(std::string("warning: ") + text);
}

}  // namespace

void declare_daemon_options(Parser& parser, DaemonOptions& options) {
  parser.text({"--socket", "PATH", "The local daemon's socket (RDMA_RENDEZVOUS_SOCKET)"},
              options.socket);
  parser.flag("--json", "Print JSON, errors included", options.json);
}

void declare_mesh_options(Parser& parser, rdma_rendezvous::Options& job) {
  parser.text({"--job", "NAME", "The job's name (RDMA_RENDEZVOUS_JOB, or the launcher's)"},
              job.job);
  parser.number({"--rank", "R", "This rank, from 0 (RDMA_RENDEZVOUS_RANK, or the launcher's)"},
                job.rank, 0);
  parser.number({"--size", "N", "The number of ranks (RDMA_RENDEZVOUS_SIZE, or the launcher's)"},
                job.size, 1);
  parser.text(
      {"--root", "HOST[:PORT]", "Any one daemon that all ranks agree on (RDMA_RENDEZVOUS_ROOT)"},
      job.root);
  parser.text({"--step", "LABEL", "Meet only calls with this label (RDMA_RENDEZVOUS_STEP)"},
              job.step);
  declare_secret_option(parser, job.secret);
  parser.text({"--hosts", "LIST", "A Slurm host list, for the root and the expected placement"},
              job.hosts);
  parser.text({"--hostfile", "FILE", "The same from an Open MPI, MPICH, DeepSpeed or PBS file"},
              job.hostfile);
  parser.text({"--network", "FILE", "Take the job from an ibverbs-rs network file"}, job.network);
  parser.flag("--mesh", "Run that job on our protocol, not on ibverbs-rs's", job.network_as_mesh);
  parser.duration(
      {"--timeout", "DURATION", "Such as 500ms or 2m (RDMA_RENDEZVOUS_TIMEOUT, or 60s)"},
      job.timeout);
}

void declare_job_options(Parser& parser, JobOptions& options) {
  declare_mesh_options(parser, options.job);
  parser.duration({"--retry-delay", "DURATION", "Pairwise: the longest pause between dials (1s)"},
                  options.job.retry_delay);
  declare_daemon_options(parser, options);
}

void refuse_if(bool wrong, const char* why) {
  if (wrong) throw rdma_rendezvous::Error(RDZV_INVALID_ARGUMENT, why);
}

rdma_rendezvous::Options library_options(const JobOptions& options) {
  rdma_rendezvous::Options job = options.job;
  job.socket = options.socket;
  job.on_notice = on_notice;
  job.caller = RDZV_CALLER_COMMAND_LINE;
  return job;
}

rdma_rendezvous::Job join_job(const JobOptions& options) {
  return rdma_rendezvous::Job(library_options(options));
}

}  // namespace rdzv::cli
