"""Stand in for training, where a test is about what is done with the models."""

from support.market import random_checkpoint


class Untrained:
    """A runner that makes each job's model at once, and remembers the jobs."""

    def __init__(self, make=lambda job: random_checkpoint(job.seed)):
        self.make, self.jobs = make, []

    def run(self, jobs):
        self.jobs += jobs
        return [self.make(job) for job in jobs]
