#include "quantization.h"

#include "core/check.h"
#include "quantize/blocks.h"
#include "quantize/dynamic.h"
#include "quantize/float16.h"
#include "quantize/model_file.h"
#include "quantize/pre_process.h"
#include "quantize/static.h"
#include "values.h"

namespace tenspeed::python {
namespace {

using namespace tenspeed::quantize;

/// Reads a dict whose keys are the fields of an options struct. The Python side has checked the values.
class Fields {
 public:
  explicit Fields(nb::object dict) : dict_(std::move(dict)) {}

  bool flag(const char* key) const { return nb::cast<bool>(dict_[key]); }
  int integer(const char* key) const { return nb::cast<int>(dict_[key]); }
  double number(const char* key) const { return nb::cast<double>(dict_[key]); }
  Fields part(const char* key) const { return Fields(dict_[key]); }

  Names names(const char* key) const {
    const nb::object list = dict_[key];
    Names names;
    for (const nb::handle name : list) names.insert(from_text(name));
    return names;
  }

  NodeFilter filter() const { return {names("op_types"), names("only"), names("excluded")}; }

  IntegerFormat integer_format() const {
    return {static_cast<DType>(integer("dtype")), flag("symmetric"), flag("reduced"),
            static_cast<float>(number("least_span"))};
  }

 private:
  nb::object dict_;
};

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

ModelFile open_model(const nb::bytes& source, bool is_path) {
  const std::string_view bytes(source.c_str(), source.size());
  return without_gil([&] {
    return ModelFile(is_path ? ModelSource::of_file(std::string(bytes))
                             : ModelSource::of_bytes(std::as_bytes(std::span(bytes)), {}));
  });
}

/// A model on its way to lower precision. Each method returns how many nodes it changed.
class Quantizer {
 public:
  Quantizer(const nb::bytes& source, bool is_path, const nb::object& progress)
      : source_(source), file_(open_model(source, is_path)) {
    job_.progress = [progress](std::string_view task, int64_t done, int64_t total) {
      const nb::gil_scoped_acquire held;
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
      if (!progress.is_none()) progress(to_text(task), done, total);
    };
  }

  nb::list node_names() const { return to_list(quantize::node_names(file_.model)); }
  nb::list port_names() const { return to_list(quantize::port_names(file_.model)); }

  void add_provider(nb::handle name, const nb::dict& options) {
    ProviderChoice& choice = job_.session.providers.emplace_back(ProviderChoice{from_text(name)});
    for (const auto [key, value] : options) choice.options[from_text(key)] = from_text(value);
  }

  void add_sample(const nb::dict& objects) {
    const std::string name = format("sample {}", samples_.size());
    Borrowed borrowed;
    std::vector<Feed> feeds;
    try {
      for (const auto [input, object] : objects) feeds.push_back(read_feed(from_text(input), object, borrowed));
    } catch (const Error&) {
      rethrow_at(name);
    }
    samples_.push_back(make_sample(file_.model, name, feeds, store_));
  }

  void pre_process() {
    without_gil([&] { quantize::pre_process(file_.model, job_); });
  }

  size_t quantize_dynamic(const nb::dict& dict) {
    const Fields fields(dict);
    const DynamicOptions options{fields.part("nodes").filter(), fields.part("weights").integer_format(),
                                 fields.flag("per_channel"), fields.flag("constant_weights_only"),
                                 fields.flag("in_subgraphs")};
    return without_gil([&] { return quantize::quantize_dynamic(file_.model, options, job_).size(); });
  }

  size_t quantize_static(const nb::dict& dict) {
    const Fields fields(dict);
    const StaticOptions options{.nodes = fields.part("nodes").filter(),
                                .activations = fields.part("activations").integer_format(),
                                .weights = fields.part("weights").integer_format(),
                                .per_channel = fields.flag("per_channel"),
                                .operator_form = fields.flag("operator_form"),
                                .constant_weights_only = fields.flag("constant_weights_only"),
                                .forces_inputs = fields.flag("forces_inputs"),
                                .keeps_activations = fields.flag("keeps_activations"),
                                .keeps_float_weights = fields.flag("keeps_float_weights"),
                                .dedicated_pairs = fields.flag("dedicated_pairs"),
                                .float_result_types = fields.names("float_result_types")};
    const Fields ranges = fields.part("calibration");
    const CalibrationOptions calibration{static_cast<CalibrationMethod>(ranges.integer("method")),
                                         ranges.number("percentile"), ranges.flag("averages"), ranges.flag("symmetric"),
                                         static_cast<int>(bit_width(options.activations.dtype))};
    return without_gil([&] {
      Model& model = file_.model;
      prepare_for_static(model, options);
      return quantize::quantize_static(model, calibrate(model, samples_, calibration, job_), options, job_).size();
    });
  }

  size_t quantize_blocks(const nb::dict& dict) {
    const Fields fields(dict);
    const BlockOptions options{fields.part("nodes").filter(),
                               fields.names("included"),
                               {fields.integer("bits"), fields.integer("block_size"), fields.flag("symmetric")},
                               fields.integer("accuracy_level"),
                               fields.flag("qdq_form")};
    return without_gil([&] { return quantize::quantize_blocks(file_.model, options, job_).size(); });
  }

  size_t convert_to_float16(const nb::dict& dict) {
    const Fields fields(dict);
    Float16Options options{.kept_ports = fields.names("kept_ports"),
                           .blocked_nodes = fields.names("blocked_nodes"),
                           .least_magnitude = static_cast<float>(fields.number("least_magnitude")),
                           .largest_magnitude = static_cast<float>(fields.number("largest_magnitude"))};
    if (!dict["blocked_types"].is_none()) options.blocked_types = fields.names("blocked_types");
    return without_gil([&] { return quantize::convert_to_float16(file_.model, samples_, options, job_).size(); });
  }

  void prepare_to_save(const nb::bytes& path) const { file_.prepare_to_save(from_text(path)); }

  void save(const nb::bytes& encoded, bool external_data) const {
    const std::string path = from_text(encoded);
    without_gil([&] { file_.save(path, external_data, job_); });
  }

 private:
  static nb::list to_list(const Names& names) {
    nb::list list;
    for (const std::string& name : names) list.append(to_text(name));
    return list;
  }

  Feed read_feed(const std::string& name, nb::handle object, Borrowed& borrowed) const {
    const Port& input = find_input(file_.model, name);
    try {
      return {input.name, value_from_python(object, input.type, borrowed)};
    } catch (const Error& error) {
      fail(error.code(), "input '{}' must be {}, {}", input.name, input.type, error.what());
    }
  }

  nb::bytes source_;  // The weights of a model that came as bytes point into it.
  ModelFile file_;
  Job job_;
  TensorStore store_;
  std::vector<Sample> samples_;
};

}  // namespace

void bind_quantization(nb::module_& module) {
  using nb::arg;
  nb::class_<Quantizer>(module, "Quantizer")
      .def(nb::init<const nb::bytes&, bool, const nb::object&>(), arg(), arg(), arg().none())
      .def("node_names", &Quantizer::node_names)
      .def("port_names", &Quantizer::port_names)
      .def("add_provider", &Quantizer::add_provider)
      .def("add_sample", &Quantizer::add_sample)
      .def("pre_process", &Quantizer::pre_process)
      .def("quantize_dynamic", &Quantizer::quantize_dynamic)
      .def("quantize_static", &Quantizer::quantize_static)
      .def("quantize_blocks", &Quantizer::quantize_blocks)
      .def("convert_to_float16", &Quantizer::convert_to_float16)
      .def("prepare_to_save", &Quantizer::prepare_to_save)
      .def("save", &Quantizer::save);
}

}  // namespace tenspeed::python
