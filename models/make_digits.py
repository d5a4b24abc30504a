"""Trains the demo model, and writes it with its held-out data beside this script."""

from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[batch, 64] pixels) => (float[batch, 10] logits) {
    mixed = Gemm(pixels, weights0, bias0)
    hidden = Relu(mixed)
    logits = Gemm(hidden, weights1, bias1)
}
"""


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        pixels.astype(np.float32) / 16, labels, test_size=540, random_state=0, stratify=labels
    )
    network = MLPClassifier((32,), max_iter=1000, random_state=0).fit(train_pixels, train_labels)

    model = onnx.parser.parse_model(GRAPH)
    for name, arrays in (("weights", network.coefs_), ("bias", network.intercepts_)):
        for layer, array in enumerate(arrays):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, f"{name}{layer}"))
    folder = Path(__file__).parent
    onnx.save(model, folder / "digits.onnx")
    np.savez_compressed(folder / "digits_test.npz", pixels=test_pixels, labels=test_labels)
    print(f"scikit-learn's held-out accuracy: {network.score(test_pixels, test_labels):.4f}")


if __name__ == "__main__":
    main()
