"""Lets threadpoolctl report and limit the default thread count."""

from threadpoolctl import LibController, register

from gradfit import _core


class GradfitController(LibController):
    """Controls the compiled module, which threadpoolctl finds among the loaded libraries."""

    user_api = "gradfit"
    internal_api = "gradfit"
    filename_prefixes = ("_core.",)
    # Other packages also have a module of that name.
    check_symbols = ("gradfit_get_thread_count",)

    def get_num_threads(self) -> int:
        return int(self.dynlib.gradfit_get_thread_count())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.gradfit_set_thread_count(int(num_threads))

    def get_version(self) -> str:
        return _core.version


register(GradfitController)
