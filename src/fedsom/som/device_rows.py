"""Full passes on a device of torch's. The rows stay there between passes, as far as it has room."""

import torch

from fedsom.base.matrices import Array, Floats
from fedsom.neighbors.arrays import Frame, check_distances
from fedsom.neighbors.torch_search import DeviceBlocks, Screened, in_frame, send
from fedsom.som.stats import NodeStats


class DeviceRows:
    """The `gather` of `Rows`, for a dense matrix. Only the nodes' statistics come back."""

    def __init__(self, matrix: Array, sample_weight: Floats | None, device: str) -> None:
        self.matrix = matrix
        self.sample_weight = sample_weight
        self.blocks = DeviceBlocks(lambda at: matrix[at], matrix.shape, device)

    def gather(self, weights: Floats, metric: str, approximate: bool = False) -> NodeStats:
        device = self.blocks.device
        frame = Frame.of(weights)
        nodes = Screened.of(send(frame.apply(weights), device))
        sums = torch.zeros(weights.shape, dtype=torch.float64, device=device)
        counts = torch.zeros(len(weights), dtype=torch.float64, device=device)
        errors = torch.zeros_like(counts)

        for at, block in self.blocks:
            rows = block.double()
            if metric == "cosine":
                lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
                rows = rows / torch.where(lengths > 0, lengths, 1)
            best, squared = nodes.nearest(in_frame(rows, frame), 1, rough=approximate)

            row_weights = torch.ones(len(rows), dtype=torch.float64, device=device)
            if self.sample_weight is not None:
                row_weights = send(self.sample_weight[at], device).double()
                rows = rows * row_weights[:, None]
            # Unlike `index_add_`, this adds in a fixed order on a GPU, so one seed gives one map.
            by_node = (best[:, 0],)
            sums.index_put_(by_node, rows, accumulate=True)
            counts.index_put_(by_node, row_weights, accumulate=True)
            errors.index_put_(by_node, row_weights * squared[:, 0], accumulate=True)

        node_errors = (errors / frame.scale / frame.scale).cpu().numpy()
        check_distances(self.matrix, node_errors[:, None])
        return NodeStats(counts.cpu().numpy(), sums.cpu().numpy(), node_errors)
