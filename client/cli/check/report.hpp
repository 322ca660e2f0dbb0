// Words what `check` found: as text, as JSON and as a page. Pure: it touches no device and no job.
#pragma once

#include <string>
#include <vector>

#include "client/cli/check/fabric.hpp"

namespace rdzv::check {

// A brief message leaves out the remedies.
enum class Length { kFull, kBrief };

class Report {
 public:
  using Row = std::vector<std::string>;

  explicit Report(const Fabric& fabric);

  // What failed, in a line; empty if nothing did.
  std::string verdict(Length length = Length::kFull) const;
  // The report is this table and then this text. Both are empty if no rank can use RDMA, since the
  // verdict then says all there is.
  std::vector<Row> port_table() const;
  std::string text() const;
  // Without `details` it holds only the counts and the verdict.
  std::string json(bool details) const;
  std::string html(const std::string& job) const;

 private:
  // A line of the report: "FAIL", "WARN" or "NOTE", and a sentence.
  struct Remark {
    const char* level;
    std::string text;
  };

  bool any_port() const;
  bool is_explained(const Trial& trial) const;
  std::string problems(Length length) const;
  std::string name(size_t tester) const;

  std::vector<Remark> remarks() const;
  void remark_on_ports(std::vector<Remark>& remarks, bool faulty) const;
  void remark_on_pairs(std::vector<Remark>& remarks) const;
  void remark_on_counters(std::vector<Remark>& remarks) const;
  std::vector<std::string> advice() const;
  std::vector<std::string> totals() const;

  std::vector<Row> rail_table() const;
  std::string matrix(size_t rail) const;
  std::string round_trip_summary() const;
  std::string bandwidth_summary() const;

  const Fabric& fabric_;
  std::vector<const Trial*> pairs_;  // the first trial of each pair
  std::vector<const Trial*>
      broken_;  // those that failed, with no unusable or blamed port to say why
  size_t failed_ = 0;
  std::string refusal_;  // only if nothing else failed
};

const char* step_name(Step step);
std::string cause_of(const Trial& trial);
std::string microseconds(uint64_t ns);

}  // namespace rdzv::check
