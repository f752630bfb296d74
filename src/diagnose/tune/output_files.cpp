#include "diagnose/tune/output_files.h"

#include <filesystem>

#include "core/check.h"
#include "core/output_file.h"
#include "core/process.h"
#include "stage/settings_file.h"

namespace tenspeed::diagnose::tuning {
namespace {

constexpr std::string_view kFirstLine = "# Written by tenspeed tune";

std::string with_extension(const std::string& path, const std::string& extension) {
  return std::filesystem::path(path).replace_extension(extension);
}

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace

OutputFiles::OutputFiles(const Subject& subject, const std::string& path)
    : source_(subject.source().file ? stage::full_path(subject.origin()) : "") {
  require(!path.empty() || !source_.empty(), "expected the path of the file to write, since the model is bytes");
  path_ = path.empty() ? with_extension(source_, ".tuned.toml") : stage::full_path(path);
  if (std::error_code unknown; std::filesystem::exists(path_, unknown)) {
    const MappedFile existing(path_);
    require(existing.bytes().empty() || existing.bytes().starts_with(kFirstLine),
            "{}: expected a new path or a file that tune wrote, got another file, which would be lost", path_);
  }
  for (const std::string& named : {source_, path_}) stage::to_toml({.model = named});
  const OutputFile trial(path_);
}

std::string OutputFiles::scratch_path() const { return format("{}.{}.trial", path_, thread_id()); }

std::string OutputFiles::write(const Form& form, Settings settings, const std::string& comment) const {
  settings.model = source_;
  if (form.converted) {
    // A model of that name may be the user's own, or one that older settings still use.
    for (int copy = 1;; ++copy) {
      settings.model = with_extension(path_, format(copy == 1 ? ".{}.onnx" : ".{}.{}.onnx", form.precision, copy));
      if (!status_of(settings.model)) write_file(settings.model, form.converted->bytes());
      if (MappedFile(settings.model).bytes() == form.converted->bytes()) break;
    }
  }
  write_file(path_, format("{}: {}\n\n{}", kFirstLine, comment, stage::to_toml(settings)));
  return settings.model;
}

}  // namespace tenspeed::diagnose::tuning
