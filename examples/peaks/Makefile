# With Vitis and a card:  make run TARGET=hw PLATFORM=…
# With neither:           fpgart sdk xilinx -- make run

TARGET ?= sw_emu
PLATFORM ?= xilinx_u250_gen3x16_xdma_4_1_202210_1
BUILD ?= build.$(TARGET)
VPP := v++ --target $(TARGET) --platform $(PLATFORM) --temp_dir $(BUILD)

.PHONY: run
run: $(BUILD)/host $(BUILD)/peaks.xclbin $(BUILD)/emconfig.json
	$(if $(filter hw,$(TARGET)),,XCL_EMULATION_MODE=$(TARGET)) $(BUILD)/host $(BUILD)/peaks.xclbin

$(BUILD)/%.xo: peaks.cpp
	$(VPP) --compile --kernel $* --output $@ $<

$(BUILD)/peaks.xclbin: $(BUILD)/feed.xo $(BUILD)/smooth.xo $(BUILD)/find.xo peaks.cfg
	$(VPP) --link --config peaks.cfg --output $@ $(filter %.xo,$^)

$(BUILD)/emconfig.json:
	emconfigutil --platform $(PLATFORM) --od $(BUILD)

$(BUILD)/host: host.cpp
	mkdir -p $(BUILD)
	$(CXX) -std=c++17 -O2 -I$(XILINX_XRT)/include -o $@ $< -L$(XILINX_XRT)/lib -lxrt_coreutil -luuid -pthread $(LDFLAGS)
