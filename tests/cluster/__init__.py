"""Made-up troubles on a real control plane, and the series that exporters would give of them."""
