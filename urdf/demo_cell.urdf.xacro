<?xml version="1.0"?>
<!-- The demo's cell: a Panda on a table, and a camera on a post. The table's top is at z = 0. -->
<robot name="demo_cell" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <!-- The path of panda.urdf in example-robot-data. -->
  <xacro:arg name="panda" default="panda.urdf"/>
  <xacro:include filename="$(arg panda)"/>

  <xacro:macro name="mount" params="parent child xyz:='0 0 0' rpy:='0 0 0'">
    <joint name="${child}_mount" type="fixed">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="block" params="name size xyz rgb">
    <link name="${name}">
      <visual>
        <geometry><box size="${size}"/></geometry>
        <material name="${name}_paint"><color rgba="${rgb} 1"/></material>
      </visual>
    </link>
    <xacro:mount parent="world" child="${name}" xyz="${xyz}"/>
  </xacro:macro>

  <link name="world"/>
  <xacro:mount parent="world" child="panda_link0"/>
  <xacro:block name="table" size="1.1 1.1 0.04" xyz="0.3 0 -0.02" rgb="0.85 0.72 0.55"/>
  <xacro:block name="camera_post" size="0.03 0.03 1.4" xyz="1.36 -0.33 -0.05" rgb="0.3 0.3 0.3"/>

  <link name="camera_link"/>
  <xacro:mount parent="world" child="camera_link" xyz="1.3 -0.3 0.65" rpy="0 0.46 2.8"/>
  <link name="camera_color_optical_frame"/>
  <xacro:mount parent="camera_link" child="camera_color_optical_frame" rpy="${-pi / 2} 0 ${-pi / 2}"/>
</robot>
