"""What one submission may use."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

MB = 1024 * 1024


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    repo_mb: PositiveInt = 40_000
    install_seconds: PositiveInt = 1800
    rehearsal_seconds: PositiveInt = 1800
    run_seconds: PositiveInt = 7200
    # For one call of a tool.
    tool_seconds: PositiveInt = 60
    # For one step.
    gpus: PositiveInt = 1
    memory_mb: PositiveInt = 16_000
    # Threads count as processes.
    processes: PositiveInt = 1024
    disk_mb: PositiveInt = 60_000
    log_kb: PositiveInt = 256
    output_mb: PositiveInt = 128
    answer_characters: PositiveInt = 20_000
    # Generated questions for one image.
    candidates: PositiveInt = 100
    # A covariance needs two.
    images_per_prompt: int = Field(10, ge=2, le=9999)
    image_pixels: PositiveInt = 4096 * 4096

    @property
    def job_seconds(self) -> int:
        return self.install_seconds + self.rehearsal_seconds + self.run_seconds
