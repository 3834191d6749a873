"""An example of each command, for its help and for the command-line reference."""

RECORDINGS = "--responses responses.npy --images stimuli --region V4 --degrees 4"

EXAMPLES = {
    "score": "striate score timm:resnet18.a1_in1k Cowley2023.V4-pls --control",
    "leaderboard": "striate leaderboard convnext_cortex",
    "compare": "striate compare resnet18_divnorm timm:resnet18.a1_in1k CoenCagli2015.V1-pls",
    "sweep": "striate sweep 'runs/*.safetensors' -b Cowley2023.V4-pls --folder sweep",
    "inspect": f"striate inspect {RECORDINGS}",
    "add-benchmark": f"striate add-benchmark Lab2027.V4-pls {RECORDINGS}",
    "list": "striate list benchmarks",
    "layers": "striate layers timm:resnet18.a1_in1k",
    "map": "striate map timm:resnet18.a1_in1k",
    "extract": "striate extract timm:resnet18.a1_in1k --layer layer2,layer3 --images stimuli -o activations.nc",
    "fit": f"striate fit timm:resnet18.a1_in1k {RECORDINGS} -o v4.safetensors",
    "predict": "striate predict v4.safetensors --images stimuli -o predicted.csv",
    "train": "striate train complexcell_conv --data photographs --set epochs=1 -o cells.safetensors",
    "retrofit": "striate retrofit timm:resnet18.a1_in1k --front-end cortex --data photographs -o mine.safetensors",
    "reproduce": "striate reproduce complex-cells --quick",
    "filters": "striate filters complexcell_conv -o filters.csv",
    "sharpening": "striate sharpening cnn2_divnorm_cifar10",
    "tuning": "striate tuning cnn2_divnorm_cifar10 --layer block1.norm -o tuning.csv --figure tuning.png",
    "plot": "striate plot depth timm:resnet18.a1_in1k -b Cowley2023.V4-pls -o depth.pdf",
    "corrupt": "striate corrupt photographs -o corrupted --corruptions fog --severities 3",
    "report": "striate report resnet18_divnorm timm:resnet18.a1_in1k -o report.html",
    "cite": "striate cite resnet18_divnorm -o paper",
    "verify": "striate verify result.json",
    "export": "striate export convnext_cortex -o submission.zip",
    "check": "striate check submission.zip",
    "check-leaderboard": "striate check-leaderboard",
    "import-scores": "striate import-scores leaderboard.csv --alias runs/mine.safetensors=my_model",
    "demo": "striate demo",
}
