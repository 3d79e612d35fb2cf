_target_: linear_bandit.LinearBandit
