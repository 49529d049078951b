# Parameters of both nodes, at their defaults. Copy this file and pass it as params_file:=FILE.
# Lengths are metres, in the frame of the URDF's root link.
/**/kinema4d_predictor:
  ros__parameters:
    # Read at start: compact, kinema4d, or either model's folder or hub name; and how many outcomes
    # the compact model draws.
    model: compact
    samples: 8

    # Read at start, for the Kinema4D model; docs/kinema4d.md describes each.
    refine: false
    base: ""
    preset: reference
    steps: 0
    guidance: 0.0
    lora: ""
    dtype: auto
    device: auto
    offload: false
    tiling: false
    runtime: auto
    engines: ""
    clamp_to_workspace: false
    use_depth: true

    # The URDF and the SRDF may be given as robot_description and robot_description_semantic.
    # Otherwise they are read from the topics of those names.

    # With contact allowed, touching and pushing a loose object is reported but does not block.
    # Toppling it, dropping it, and driving into anything fixed still do.
    allow_contact: false

    # Passing nearer than this to a measured point counts as contact. Keep it above the error of
    # your camera's calibration.
    contact_margin: 0.008

    # A topple or a fall blocks when at least this share of the samples shows it.
    risk_threshold: 0.25

    # The same seed gives the same prediction.
    seed: 0

    # Unseen space makes a plan unknown only inside this box: x, y, z low, then x, y, z high.
    # If it is not set, it is the 30 cm above the supporting surfaces in view.
    # workspace: [0.2, -0.5, 0.0, 0.9, 0.5, 0.5]

    # The direction against gravity. If it is not set, it is estimated from those surfaces.
    # Set it for a robot that is mounted on a wall.
    # up: [0.0, 0.0, 1.0]

    # The camera's z-forward frame, if the images carry another frame_id (simulators often do).
    optical_frame: ""

    # Images and joint states older than this many seconds make the verdict unknown.
    max_input_age: 1.0

    # Published clouds keep every n-th row and column. Checks always use every pixel.
    cloud_stride: 2

/**/kinema4d_sim:
  ros__parameters:
    # RGB-D frames per second.
    camera_rate: 8.0
