from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit._errors import Diagnostic

version: str
# For each option: whether it is a list, whether it is text, and whether it is a reader option.
options: dict[str, tuple[bool, bool, bool]]

class Source: ...

class Matrix:
    is_sparse: bool
    is_on_device: bool
    rows: int
    columns: int

class UsedColumns(Matrix):
    column_indices: NDArray[np.int32]
    def __init__(
        self, x: Matrix, previous_columns: NDArray[np.int32], coefficients: NDArray[np.float64]
    ) -> None: ...

class Checkpoint:
    steps: int
    rows: int
    weight: float

class Report:
    status: str
    message: str
    diagnostic: Diagnostic
    iterations: int
    objective: float
    gap: float | None
    stable_rate: float | None
    stopped_early: bool
    rank: int | None
    separating_features: list[int]
    singular_values: NDArray[np.float64]
    loss_history: NDArray[np.float64]

class CrossValidationPlan:
    is_on_sum: bool
    keeps_fits: bool
    def add_path(self, penalties: list[tuple[float, float]], /) -> None: ...  # L1, then L2.
    def add_fold(self, train: NDArray[np.int64], test: NDArray[np.int64], /) -> None: ...

class CrossValidation:
    chosen: int  # Index of the selected candidate.
    unfinished: int  # Number of fold fits that did not converge.
    # Each array is ordered by candidate, then by fold.
    def get_losses(self) -> NDArray[np.float64]: ...
    def get_iteration_counts(self) -> NDArray[np.float64]: ...
    # Each equation's intercept follows its coefficients.
    def get_parameters(self) -> NDArray[np.float64]: ...

class Axis:
    label: str
    low: float
    high: float
    is_logarithmic: bool
    is_whole: bool
    is_date: bool
    names: list[str]

class SeriesKind(Enum):
    line = 0
    guide = 1
    contour = 2
    region = 3
    points = 4
    bars = 5
    path = 6
    band = 7
    rug = 8

class Series:
    kind: SeriesKind
    label: str
    colour: str
    shape: int
    x: NDArray[np.float64]
    y: NDArray[np.float64]

class Plot:
    name: str
    title: str
    keys: list[str]
    band_note: str
    x: Axis
    y: Axis
    series: list[Series]

class MinimizeOptions:
    learning_rate: float | None
    momentum: float
    max_iter: int
    tol: float | None
    restarts: int
    bounds: list[tuple[float, float]]
    seed: int
    check_gradient: bool

class Descent:
    status: str
    message: str
    points: NDArray[np.float64]
    values: NDArray[np.float64]

class Minimum:
    value: float
    best: int
    descents: list[Descent]
    def make_plots(self, function: Callable[[NDArray[np.float64]], float], /) -> list[Plot]: ...

class OnnxScores(Enum):
    automatic = 0
    margins = 1
    one_vs_rest = 2
    modified_huber = 3

class Model:
    coefficients: NDArray[np.float64]  # Concatenated over the equations.
    intercepts: list[float]
    intercept_remainders: list[float | None]
    report: Report
    checkpoint: Checkpoint | None
    cross_validation: CrossValidation | None
    labels: list[str]
    has_plot_data: bool
    def make_plots(self) -> list[Plot]: ...
    def with_plot_data(
        self,
        coefficients: list[NDArray[np.float64]],
        x: Matrix,
        y: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        features: list[str],
        labels: list[str],
        /,
    ) -> Model: ...
    def get_option(self, name: str) -> Any: ...
    def format_summary(self, max_count: int, /) -> str: ...
    def format_summary_json(self) -> str: ...
    def to_sql(self, table: str, keep: list[str], dialect: str | None, /) -> str: ...
    def to_onnx(
        self,
        has_matrix_input: bool | None = None,
        scores: OnnxScores = ...,
        has_string_labels: bool = False,
    ) -> bytes: ...
    def to_json(self) -> str: ...
    def replace_labels(self, labels: list[str], /) -> Model: ...  # Returns a copy.
    def make_margin_model(self) -> Model: ...
    def to_c(self, prefix: str, /) -> str: ...
    def get_notes(self) -> list[Diagnostic]: ...
    def save(self, path: bytes, /) -> None: ...
    def pack(self) -> tuple[str, list[NDArray[np.float64]]]: ...  # Without the coefficients.

def make_linear_model(
    features: list[str],
    labels: list[str],
    coefficients: NDArray[np.float64],
    intercepts: list[float],
    remainders: list[float | None],
    options: dict[str, Any],
    report: Report | None,
) -> Model: ...
def parse_model(text: str, /) -> Model: ...
def unpack(text: str, arrays: list[NDArray[np.float64]], /) -> Model: ...
def widen_checkpoint(
    checkpoint: Checkpoint,
    previous_columns: NDArray[np.int32],
    current_columns: NDArray[np.int32],
    /,
) -> Checkpoint: ...
def format_number(number: float, /) -> str: ...
def format_rows_as_csv(rows: list[list[Any]], /) -> bytes: ...
def make_dense_view(x: NDArray[Any]) -> Matrix: ...
def make_device_view(x: object) -> Matrix: ...
def make_csr_view(
    values: NDArray[Any], columns: NDArray[Any], row_starts: NDArray[Any], column_count: int
) -> Matrix: ...
def fit(
    x: Matrix,
    y: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    offsets: NDArray[np.float64] | None,
    options: dict[str, Any],
    labels: list[str],
    start: NDArray[np.float64] | None,
    resume: Checkpoint | None,
    plan: CrossValidationPlan | None,
    singular_values: bool,
    record_path: bool,
    verbose: bool,
) -> Model: ...
def fit_targets(
    x: Matrix,
    y: Matrix,
    weights: NDArray[np.float64] | None,
    options: dict[str, Any],
    singular_values: bool,
) -> list[Model]: ...
def compute_margins(
    x: Matrix,
    coefficients: NDArray[np.float64],
    intercepts: NDArray[np.float64],
    remainders: NDArray[np.float64] | None,  # NaN where an intercept has none.
    thread_count: int,
) -> NDArray[np.float64]: ...
def fit_penalty_path(
    x: Matrix,
    y: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    penalties: list[tuple[float, float]],  # L1, then L2.
    positive: bool,
    tol: float,
    max_iter: int,
    start: NDArray[np.float64] | None,
) -> tuple[NDArray[np.float64], list[Report]]: ...  # The coefficients are ordered by penalty.
def make_file_source(path: bytes, /) -> Source: ...
def make_text_source(text: bytes, name: bytes, converted_from: str, /) -> Source: ...
def make_arrow_source(capsule: object, name: bytes, converted_from: str, /) -> Source: ...
def make_deferred_arrow_source(open_capsule: Callable[[], object], /) -> Source: ...
def make_cell_source(columns: dict[Any, Any], /) -> Source | None: ...
def load(path: bytes, /) -> Model: ...
def fit_table(
    data: list[Source], options: dict[str, Any], test: list[Source], plots: bool, verbose: bool, /
) -> Model: ...

class TablePredictor:
    def __init__(self, model: Model, /) -> None: ...
    def predict(
        self, data: list[Source], options: dict[str, Any], /
    ) -> tuple[NDArray[np.float64], NDArray[np.uint64], NDArray[np.float64], list[str]]: ...

def score_table(
    model: Model, data: list[Source], options: dict[str, Any], /
) -> tuple[str, list[str]]: ...
def fit_distributed(
    transport: object,
    feature_count: int,
    options: dict[str, Any],
    labels: list[str],
    start: list[float],
    verbose: bool,
    /,
) -> Model: ...
def fit_distributed_table(
    transport: object, options: dict[str, Any], plots: bool, verbose: bool, /
) -> Model: ...
def score_distributed_table(
    model: Model, transport: object, options: dict[str, Any], /
) -> tuple[str, list[str]]: ...
def reduce_array_partition(
    request: bytes,
    partition: int,
    x: Matrix,
    y: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    offsets: NDArray[np.float64] | None,
    thread_count: int,
    split_ids: NDArray[np.uint32] | None = None,
) -> bytes: ...
def reduce_table_partition(
    request: bytes, partition: int, table: Source, thread_count: int, /
) -> bytes: ...
def encode_table(
    encoding_request: bytes, partition: int, table: Source, thread_count: int, /
) -> tuple[Any, ...]: ...
def get_default_thread_count() -> int: ...
def hash_rows(matrices: list[Matrix], /) -> tuple[int, int]: ...
def merge_results(request: bytes, results: list[bytes], /) -> bytes: ...
def run_command(
    arguments: list[bytes],
    make_opener: Callable[[list[bytes], dict[str, Any]], Callable[[bytes, str | None], Source]],
    make_encoder: Callable[[str, list[bytes]], object],
    /,
) -> int: ...
def compute_plot_data(model: Model, data: list[Source], /) -> Model: ...
def write_report(model: Model, path: bytes, /) -> None: ...
def minimize(
    function: Callable[[NDArray[np.float64]], float],
    start: list[float],
    gradient: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None,
    options: MinimizeOptions,
    /,
) -> Minimum: ...
