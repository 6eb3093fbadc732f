"""Computes on the GPU, which a working nvidia-smi does not prove to be possible."""

if __name__ == "__main__":
    import torch

    ones = torch.ones(64, 64, device="cuda")
    if (ones @ ones).sum().item() != 64**3:
        raise SystemExit("The product of two tensors is wrong.")
    print(f"torch {torch.__version__}")
