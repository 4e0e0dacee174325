// The other end of worker.py, which describes the messages.
#include "onnxquant/runtime/runtime.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "onnxquant/io/model_file.h"
#include "onnxquant/samples/npy.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"
#include "onnxquant/system/process.h"
#include "onnxquant/system/program.h"

namespace onnxquant {
namespace {

using Json = nlohmann::json;

constexpr char kWorkerFile[] = {
#include "runtime.inc"
};
constexpr std::string_view kWorkerSource(kWorkerFile, sizeof kWorkerFile - 1);
constexpr std::string_view kMark = "@onnxquant ";

/// It takes the working folder off the module path before anything is imported, and then reads the
/// worker from its input. NumPy's idle threads would count as CPU time.
std::string first_program() {
  return cat(
      "import sys; sys.path[:] = filter(None, sys.path); import os;"
      "sys.path[:] = [p for p in sys.path if os.path.realpath(p) != os.path.realpath('.')];"
      "os.environ['OPENBLAS_NUM_THREADS'] = '1';"
      "exec(compile(sys.stdin.buffer.read(",
      kWorkerSource.size(), "), '<onnxquant>', 'exec'))");
}

/// A runtime's message, which may have several lines, as one of bounded length.
std::string one_line(std::string_view message) {
  constexpr size_t kLongest = 600;
  std::string line;
  for (const char c : message) {
    const bool is_space = c == ' ' || c == '\n' || c == '\r' || c == '\t';
    if (!is_space || (!line.empty() && line.back() != ' ')) line += is_space ? ' ' : c;
  }
  if (line.ends_with(' ')) line.pop_back();
  return line.size() > kLongest ? line.substr(0, kLongest) + "..." : line;
}

/// The tensors that go with a message.
struct Attachments {
  Json pack(const Tensor& tensor) {
    files.push_back(format_npy(tensor));
    return files.size() - 1;
  }

  Json pack(const Feeds& feeds) {
    Json packed = Json::object();
    for (const auto& [name, datum] : feeds) {
      Json& entry = packed[name];
      if (datum.is_tensor()) entry = pack(datum.tensor());
      if (!datum.is_sequence()) continue;
      entry = Json::array();
      for (const Tensor& tensor : datum.sequence()) entry.push_back(pack(tensor));
    }
    return packed;
  }

  std::vector<NpyParts> files;
};

struct Answer {
  Datum unpack(const Json& entry) const {
    if (entry.is_number()) return tensors.at(entry.get<size_t>());
    if (entry.is_null()) return {};
    std::vector<Tensor> sequence;
    for (const Json& index : entry) sequence.push_back(tensors.at(index.get<size_t>()));
    return Datum::of_sequence(std::move(sequence));
  }

  Json result;
  std::vector<Tensor> tensors;
};

}  // namespace

class Runtime::Worker {
 public:
  Worker(std::string runtime, const RuntimeOptions& options)
      : name(std::move(runtime)), threads(options.threads) {
    const bool is_named = !options.python.empty();
    // On Windows, python3 is often only a link to the Store.
    const char* usual = os::kSystem == os::System::kWindows ? "python" : "python3";
    std::string python = is_named ? options.python : usual;
    if (!start(python) && !is_named) start(python = "python");
    require(process_, is_named ? "there is no program " + quote(python) : "no Python is on PATH",
            "; --python names the Python that has ", name);
    process_->write(kWorkerSource);
    try {
      const Json found = ask("starting in " + quote(python), "describe", Json::array()).result;
      version = found.at(0).get<std::string>();
      counts_cpu_time = found.at(1).get<bool>();
      folder = found.at(2).get<std::string>();
    } catch (const Error& error) {
      if (last_words_.find("No module named") == std::string::npos) throw;
      fail(quote(python), " cannot import ", name, " (", last_words_, "); install it with `",
           python, " -m pip install ", name, "`, or name another Python with --python");
    }
  }

  ~Worker() {
    process_.reset();
    os::remove_folder(folder);
  }

  /// `doing` completes "it failed while".
  Answer ask(const std::string& doing, std::string_view method, Json arguments,
             const Attachments& attached = {}) {
    const std::scoped_lock lock(mutex_);
    Json request{{"method", method}, {"arguments", std::move(arguments)}, {"sizes", Json::array()}};
    for (const NpyParts& file : attached.files) {
      request["sizes"].push_back(file.head.size() + file.elements.bytes().size());
    }
    process_->write(request.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
    for (const NpyParts& file : attached.files) {
      process_->write(file.head);
      process_->write(file.elements.bytes());
    }

    Json head = Json::parse(read_head(doing), nullptr, /*allow_exceptions=*/false);
    require(head.is_object(), name, " gave no proper answer while ", doing);
    Answer answer{std::move(head["result"])};
    for (const Json& size : head["sizes"]) {
      const std::optional<std::string> bytes = process_->read(size.get<size_t>());
      if (!bytes) report_death(doing);
      answer.tensors.push_back(parse_npy(*bytes));
    }
    if (head.contains("error")) {
      fail<Refusal>(name, ' ', version, " failed while ", doing, ": ",
                    one_line(head["error"].get<std::string>()));
    }
    return answer;
  }

  Session load(Json model, const std::string& label, const Attachments& attached = {}) {
    ask("loading " + label, "load", Json::array({labels.size(), std::move(model)}), attached);
    labels.push_back(label);
    return static_cast<Session>(labels.size() - 1);
  }

  std::string name;
  int threads;
  std::string version;
  bool counts_cpu_time = false;
  std::string folder;
  int saved_models = 0;
  /// Of each session.
  std::vector<std::string> labels;

 private:
  bool start(const std::string& python) {
    try {
      process_ = os::Process::start({python, "-B", "-c", first_program(), name, cat(threads)});
    } catch (const os::Failure& failure) {
      fail("cannot start ", quote(python), ": ", failure.what());
    }
    return process_ != nullptr;
  }

  std::string read_head(const std::string& doing) {
    if (!death_.empty()) report_death(doing);
    last_words_.clear();
    while (const std::optional<std::string> line = process_->read_line()) {
      if (line->starts_with(kMark)) return line->substr(kMark.size());
      if (one_line(*line).empty()) continue;
      last_words_ = one_line(*line);
      log_debug(cat(name, ": ", last_words_));
    }
    report_death(doing);
  }

  [[noreturn]] void report_death(const std::string& doing) {
    if (death_.empty()) {
      death_ = cat(name, " ended with ", process_->wait(), " while ", doing,
                   last_words_.empty() ? "" : ": ", last_words_);
    }
    fail(death_);
  }

  std::unique_ptr<os::Process> process_;
  std::mutex mutex_;
  std::string last_words_;
  std::string death_;
};

Runtime::Runtime(const std::string& name, const RuntimeOptions& options) {
  require<UsageError>(name == "onnxruntime" || name == "openvino", "speed cannot be measured in ",
                      name, ", only in onnxruntime and openvino");
  worker_ = std::make_unique<Worker>(name, options);
}

Runtime::~Runtime() = default;

const std::string& Runtime::name() const { return worker_->name; }

const std::string& Runtime::version() const { return worker_->version; }

int Runtime::threads() const { return worker_->threads; }

bool Runtime::counts_cpu_time() const { return worker_->counts_cpu_time; }

ModelFile Runtime::save(const Model& model, const std::string& label) {
  const std::string path = os::path_in(worker_->folder, cat(worker_->saved_models++, ".onnx"));
  save_model(model, path);
  return {path, label};
}

Runtime::Session Runtime::load(const ModelFile& file) {
  return worker_->load(os::path_to_pass(file.path), file.label);
}

Runtime::Session Runtime::load(const Model& model, const std::string& label) {
  const std::string bytes = model_bytes(model);
  Attachments attached;
  Json index = attached.pack(Tensor::view_of(DataType::kUint8, {std::ssize(bytes)}, bytes, {}));
  return worker_->load(std::move(index), label, attached);
}

void Runtime::unload(Session session) {
  worker_->ask("closing " + worker_->labels[session], "unload", Json::array({session}));
}

Feeds Runtime::run(Session session, const Feeds& feeds) {
  Attachments attached;
  Json arguments = Json::array({session, attached.pack(feeds)});
  const Answer answer =
      worker_->ask("running " + worker_->labels[session], "run", std::move(arguments), attached);
  Feeds outputs;
  for (const auto& [name, entry] : answer.result.items()) outputs[name] = answer.unpack(entry);
  return outputs;
}

std::vector<std::vector<double>> Runtime::time(const std::vector<Session>& sessions,
                                               std::span<const Feeds> samples,
                                               const TimingBudget& budget) {
  Attachments attached;
  Json packed = Json::array();
  for (const Feeds& feeds : samples) packed.push_back(attached.pack(feeds));
  Json arguments = Json::array({sessions, std::move(packed), budget.rounds, budget.seconds,
                                budget.turn_seconds, budget.is_cold});
  return worker_
      ->ask("timing " + worker_->labels[sessions.back()], "time", std::move(arguments), attached)
      .result.get<std::vector<std::vector<double>>>();
}

std::vector<KernelTime> Runtime::kernels(const ModelFile& file, const Feeds& feeds) {
  Attachments attached;
  Json arguments = Json::array({os::path_to_pass(file.path), attached.pack(feeds)});
  const Answer answer =
      worker_->ask("profiling " + file.label, "kernels", std::move(arguments), attached);
  std::vector<KernelTime> kernels;
  for (const Json& row : answer.result) {
    kernels.push_back({row[0].get<std::string>(), row[1].get<bool>(), row[2].get<double>()});
  }
  return kernels;
}

}  // namespace onnxquant
