# What camera:=NAME gives predict.launch.py, and --camera NAME gives `kinema4d doctor`.
# These are each driver's default names. Any launch argument that you pass wins over them.

# realsense2_camera, started with align_depth.enable:=true.
realsense:
  color_topic: /camera/camera/color/image_raw
  camera_info_topic: /camera/camera/color/camera_info
  depth_topic: /camera/camera/aligned_depth_to_color/image_raw

# zed_wrapper from 5.1.
zed:
  color_topic: /zed/zed_node/rgb/color/rect/image
  camera_info_topic: /zed/zed_node/rgb/color/rect/camera_info
  depth_topic: /zed/zed_node/depth/depth_registered

# zed_wrapper before 5.1.
zed4:
  color_topic: /zed/zed_node/rgb/image_rect_color
  camera_info_topic: /zed/zed_node/rgb/camera_info
  depth_topic: /zed/zed_node/depth/depth_registered

# Gazebo's rgbd_camera sensor with <topic>rgbd_camera</topic>, through ros_gz_bridge. Unless the sensor
# names an optical frame, also pass camera_axes:=x_forward.
gazebo:
  color_topic: /rgbd_camera/image
  camera_info_topic: /rgbd_camera/camera_info
  depth_topic: /rgbd_camera/depth_image
  use_sim_time: "true"
