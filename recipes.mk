# `make recipes` runs every script in examples/, each framework in an environment of its own under .venvs/.
# `make recipe-rllib` runs one, and ARGS goes to its script: make recipe-sb3 ARGS="100000 --seed 1"
PYTHON ?= python3

FRAMEWORKS := sb3 torchrl tianshou rllib
pinned = $(shell grep -E '^($(1))==' requirements.txt)
PINS_sb3 = $(call pinned,sb3_contrib|stable_baselines3|gymnasium|matplotlib|tensorboard)
PINS_jax = $(call pinned,jax|jaxlib|gymnasium)
PINS_tools = $(PINS_sb3) optuna==5.1.0 wandb==0.32.0
PINS_torchrl = torchrl==0.15.0 tensordict==0.15.7 $(call pinned,gymnasium)
PINS_tianshou = tianshou==2.1.0 $(call pinned,gymnasium)
# RLlib pins an older gymnasium itself.
PINS_rllib = 'ray[rllib]==2.61.0'
PINS_onnx = onnx==1.24.0 onnxruntime==1.32.0 onnxscript==0.7.2 $(call pinned,gymnasium)

RECIPES := $(addprefix recipe-,a2c conv dqn jax mmd onnx optuna psro torch wandb $(FRAMEWORKS))
.PHONY: recipes $(RECIPES)

recipes: $(RECIPES)

recipe-a2c: .venvs/sb3/installed
	$(<D)/bin/python -m training examples/a2c.py:A2C --steps 1M $(ARGS)

recipe-jax: .venvs/jax/installed
	$(<D)/bin/python examples/jax_self_play.py $(ARGS)

recipe-optuna: .venvs/tools/installed
	$(<D)/bin/python examples/optuna_pruning.py $(ARGS)

recipe-wandb: .venvs/tools/installed
	WANDB_DIR="$$(mktemp -d)" $(<D)/bin/python examples/wandb_offline.py $(ARGS)

recipe-conv: .venvs/sb3/installed
	$(<D)/bin/python -m training.ppo --network examples/conv_network.py:ConvNetwork $(ARGS)

recipe-dqn: .venvs/sb3/installed
	$(<D)/bin/python examples/dqn.py $(ARGS)

recipe-mmd: .venvs/sb3/installed
	$(<D)/bin/python -m training examples/mmd.py:MMD $(ARGS)

recipe-psro: .venvs/sb3/installed
	$(<D)/bin/python examples/psro.py --out "$$(mktemp -d)"

recipe-torch: .venvs/sb3/installed
	$(<D)/bin/python examples/torch_self_play.py $(ARGS)

recipe-onnx: .venvs/onnx/installed
	$(<D)/bin/python examples/onnx_export.py "$$(mktemp -d)"

recipe-sb3: .venvs/sb3/installed
	$(<D)/bin/python examples/sb3_ppo.py $(ARGS)

recipe-torchrl: .venvs/torchrl/installed
	$(<D)/bin/python examples/torchrl_ppo.py $(ARGS)

recipe-tianshou: .venvs/tianshou/installed
	$(<D)/bin/python examples/tianshou_dqn.py $(ARGS)

recipe-rllib: .venvs/rllib/installed
	scripts/loopback.sh $(<D)/bin/python examples/rllib_ppo.py $(ARGS) || { [ $$? -eq 77 ] && echo "RLlib is skipped"; }

# torch comes first, so that no framework chooses another build of it.
.venvs/%/installed: recipes.mk requirements.txt pyproject.toml
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(call pinned,torch)
	$(@D)/bin/pip install --quiet $(PINS_$*) $(call pinned,torch|numba|numpy|pettingzoo|scipy) --editable .
	touch $@
