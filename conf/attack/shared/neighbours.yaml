queries: null  # views of an image, up to 18; null: itself and its mirror
backbone:  # for images: that of `regressor`, if it has one
  _target_: mia.attacks.regressors.backbones.Backbone
  name: ${oc.select:regressor.name,convnext_tiny.fb_in22k_ft_in1k}
  weights: ${oc.select:regressor.weights,null}
  image_size: ${oc.select:regressor.image_size,null}
  hardware: ${trainer}
hardware: ${trainer}
