"""The step before quantisation."""

from tenspeed.quantization._job import FilePath, Job, ModelInput, Progress


def quant_pre_process(
    input_model: ModelInput | None = None,
    output_model_path: FilePath | None = None,
    skip_optimization: bool = False,
    skip_onnx_shape: bool = False,
    skip_symbolic_shape: bool = False,
    auto_merge: bool = False,
    int_max: int = 2**31 - 1,
    guess_output_rank: bool = False,
    verbose: int = 0,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = 1024,
    *,
    input_model_path: FilePath | None = None,
    progress: Progress = None,
) -> None:
    """Folds constants, and the padding and normalisation around each convolution, so that nothing is rounded twice.

    The quantisers infer shapes themselves, so the arguments about shapes have no effect. External data always goes to
    one file, named after the output.
    """
    model = input_model_path if input_model is None else input_model
    if model is None or output_model_path is None:
        raise TypeError("quant_pre_process needs input_model and output_model_path")
    job = Job(model, progress, output_model_path)
    if not skip_optimization:
        job.native.pre_process()
    job.save(output_model_path, save_as_external_data)
