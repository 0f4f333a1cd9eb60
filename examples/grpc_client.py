"""Asks TF Serving for a translation over gRPC.

docker compose -f exported/compose.yaml up
python examples/grpc_client.py localhost:8500 "The red cat sees the cow."
"""

import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


def translate(address, texts):
    request = predict_pb2.PredictRequest(
        model_spec={"name": "translate", "signature_name": "serving_default"},
        inputs={"text": tf.make_tensor_proto(texts)},
    )
    with grpc.insecure_channel(address) as channel:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)
    return [text.decode() for text in reply.outputs["translation"].string_val]


if __name__ == "__main__":
    print(*translate(sys.argv[1], sys.argv[2:]), sep="\n")
